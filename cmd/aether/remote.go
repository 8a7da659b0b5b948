package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aether/aether/node/orchestrator"
)

const (
	defaultOrchestratorURL = "http://127.0.0.1:9000"
	noOrchestratorRemedy   = "Start one with 'aether demo' or 'aether orchestrator', or name a running one with --orchestrator-url URL or AETHER_ORCHESTRATOR_URL."
	maxAnswerBytes         = 64 << 20
)

// remote is a client of an orchestrator's API.
type remote struct {
	url  string
	http *http.Client
}

// refusalError is an answer that is no success. It reads as the API's detail.
type refusalError struct {
	status int
	detail string
}

func (r refusalError) Error() string { return r.detail }

// componentAnswer is what every action on one component answers.
type componentAnswer struct {
	Component orchestrator.Component `json:"component"`
}

// reachOrchestrator gives up soon on one that is silent. An action may then
// take as long as the orchestrator's own timeouts let it.
func reachOrchestrator(ctx context.Context, baseURL string, timeout time.Duration) (*remote, error) {
	o := &remote{url: strings.TrimRight(cmp.Or(baseURL, defaultOrchestratorURL), "/"), http: &http.Client{
		Transport: &http.Transport{},
		// To follow one would turn a POST into a GET, which succeeds and does nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	attempt, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %v", timeout))
	defer cancel()
	status, err := call[orchestrator.Status](attempt, o, http.MethodGet, "/status", nil)
	refused, _ := errors.AsType[refusalError](err)
	switch {
	case ctx.Err() != nil:
		return nil, errInterrupted
	case refused.status == http.StatusForbidden:
		return nil, err
	case err == nil && status.Orchestrator == "":
		err = errors.New("something else listens there")
	}
	if err != nil {
		return nil, fmt.Errorf("no orchestrator answers at %s (%w)\n%s", o.url, err, noOrchestratorRemedy)
	}
	return o, nil
}

// get asks a question, which changes nothing.
func get[T any](ctx context.Context, o *remote, path string) (T, error) {
	bounded, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("no answer in %v", requestTimeout))
	defer cancel()
	answer, err := call[T](bounded, o, http.MethodGet, path, nil)
	switch _, refused := errors.AsType[refusalError](err); {
	case err == nil, refused:
		return answer, err
	case ctx.Err() != nil:
		return answer, errInterrupted
	}
	return answer, fmt.Errorf("ask the orchestrator at %s: %w", o.url, err)
}

// order asks for an action, and waits for its end.
func order[T any](ctx context.Context, o *remote, method, path string, body map[string]any) (T, error) {
	answer, err := call[T](ctx, o, method, path, body)
	switch _, refused := errors.AsType[refusalError](err); {
	case err == nil, refused:
		return answer, err
	case ctx.Err() != nil:
		err = errInterrupted
	default:
		err = fmt.Errorf("lost the orchestrator at %s: %w", o.url, err)
	}
	return answer, fmt.Errorf("%w (it finishes whatever it has accepted: see 'aether mesh list')", err)
}

func call[T any](ctx context.Context, o *remote, method, path string, body map[string]any) (answer T, err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return answer, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, o.url+path, bytes.NewReader(data))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := o.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the route, which users never gave
	}
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode != http.StatusOK {
		var problem struct{ Detail string }
		if decoder.Decode(&problem) != nil || problem.Detail == "" {
			problem.Detail = fmt.Sprintf("%s %s was answered with %s", method, path, response.Status)
		}
		return answer, refusalError{response.StatusCode, escapeControls(problem.Detail)}
	}
	if err := decoder.Decode(&answer); err != nil {
		return answer, fmt.Errorf("read its answer: %w", err)
	}
	return answer, nil
}
