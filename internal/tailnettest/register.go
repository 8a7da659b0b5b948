package tailnettest

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

func (f *front) register(w http.ResponseWriter, r *http.Request) {
	var request tailcfg.RegisterRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, http.StatusOK, f.judge(r.Context(), request))
}

func (f *front) judge(ctx context.Context, request tailcfg.RegisterRequest) tailcfg.RegisterResponse {
	if f.keys.isForgotten(request.OldNodeKey) {
		request.OldNodeKey = key.NodePublic{}
	}
	if node := f.control.Node(request.NodeKey); node != nil && f.keys.isAdmitted(request.NodeKey) {
		if node.Expired || !node.KeyExpiry.IsZero() && node.KeyExpiry.Before(time.Now()) {
			return tailcfg.RegisterResponse{NodeKeyExpired: true}
		}
		return f.forward(ctx, request)
	}
	if request.Hostinfo != nil && slices.Contains(request.Hostinfo.RequestTags, ForbiddenTag) {
		return tailcfg.RegisterResponse{Error: "requested tags [" + ForbiddenTag + "] are invalid or not permitted"}
	}
	if request.Auth != nil && request.Auth.AuthKey != "" {
		if refusal := f.keys.spend(request.Auth.AuthKey); refusal != "" {
			return tailcfg.RegisterResponse{Error: refusal}
		}
		// To testcontrol, a good key is a link that is followed at once.
		request.Followup = ""
		request.Followup = f.forward(ctx, request).AuthURL
		f.control.CompleteAuth(request.Followup)
	}
	return f.forward(ctx, request)
}

func (f *front) forward(ctx context.Context, request tailcfg.RegisterRequest) (response tailcfg.RegisterResponse) {
	if request.Followup != "" {
		// A new key starts as a copy of the one that it replaces.
		if node := f.control.Node(request.NodeKey); node != nil && !node.KeyExpiry.IsZero() {
			node.KeyExpiry, node.Expired = time.Time{}, false
			f.control.UpdateNode(node)
		}
	}
	body, err := json.Marshal(request)
	if err == nil {
		recorder := httptest.NewRecorder()
		f.control.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, "/machine/register", bytes.NewReader(body)))
		err = json.Unmarshal(recorder.Body.Bytes(), &response)
	}
	if err != nil {
		return tailcfg.RegisterResponse{Error: err.Error()}
	}
	if response.AuthURL == "" && !response.NodeKeyExpired {
		f.keys.admit(request.NodeKey)
	}
	return response
}
