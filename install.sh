#!/bin/sh
# Fetches Aether's source into one directory, builds it there, and runs the demo.
# 'sh install.sh --help' lists the options.
#
# The braces make a download that is cut short a syntax error, which runs nothing.
{
set -eu

default_repo=https://github.com/aether/aether.git
# What this script last checked out. Anything else at HEAD is somebody's work.
installed=refs/aether/installed
fetched=refs/aether/fetched

usage() {
	cat <<END
Usage: install.sh [OPTION]... [-- FLAG OF 'aether demo'...]

Fetches Aether's source, builds DIR/bin/aether, and runs the demo until Ctrl-C.
It needs Git and Go, and no root. Run again, it updates DIR.

  -d, --dir DIR    where to put it (AETHER_DIR; default ./aether)
  -b, --ref REF    a branch, a tag or a commit's full hash (AETHER_REF; default
                   that of the last run, or main)
  -r, --repo URL   where to fetch from (AETHER_REPO_URL; default that of the last
                   run, or $default_repo)
  -f, --full       fetch the whole history (AETHER_SHALLOW=0)
  -n, --no-demo    stop after the build
  -h, --help       print this

Through a pipe, options follow 'sh -s --':
  curl -fsSL URL | sh -s -- --dir ~/src/aether -- --port 9100
END
}

say() { printf '%s\n' "$*" >&2; }

fail() {
	say "install.sh: $*"
	exit 1
}

misused() {
	say "install.sh: $* (see --help)"
	exit 2
}

set_option() {
	[ -n "$2" ] || misused "$1 needs a value"
	case $1 in
	-d | --dir) dir=$2 ;;
	-b | --ref) ref=$2 ;;
	-r | --repo) repo=$2 ;;
	esac
}

absolute() {
	case $1 in
	/*) printf '%s\n' "$1" ;;
	*) printf '%s\n' "${PWD%/}/${1#./}" ;;
	esac
}

# With --git-dir, Git never takes a repository further up for this one.
own_git() { git -C "$dir" --git-dir=.git "$@"; }

own_go() { (cd "$dir" && CGO_ENABLED=0 GOWORK=off GOOS='' GOARCH='' go "$@"); }

# claim makes the directory this script's, unless it is somebody else's.
claim() {
	if [ -d "$dir/.git" ] && [ "$(own_git config --local aether.installer)" = true ]; then
		[ -z "$(own_git status --porcelain --untracked-files=no)" ] ||
			fail "$dir has uncommitted changes (undo them, or choose another --dir)"
		[ "$(own_git rev-parse -q --verify HEAD)" = "$(own_git rev-parse -q --verify $installed)" ] ||
			fail "$dir is not at the commit that this script left it at (run 'git checkout $installed' there, or choose another --dir)"
		return
	fi
	if [ ! -e "$dir" ] && [ ! -L "$dir" ]; then
		mkdir -p "$dir" || fail "cannot make $dir (choose another --dir)"
		made_dir=true
	elif [ ! -d "$dir" ] || ! contents=$(ls -A "$dir") || [ -n "$contents" ]; then
		fail "$dir exists, and is neither empty nor made by this script (choose another --dir)"
	fi
	made_repository=true
	git -c init.defaultBranch=main init -q "$dir" || fail "cannot write in $dir (choose another --dir)"
	own_git config aether.installer true
}

# unclaim undoes a first run that got no source.
unclaim() {
	if $made_repository; then rm -rf "$dir/.git"; fi
	if $made_dir; then rmdir "$dir"; fi
}

fetch() {
	repo=${repo:-$(own_git config --local remote.origin.url || echo "$default_repo")}
	ref=${ref:-$(own_git config --local aether.ref || echo main)}
	git check-ref-format "refs/heads/$ref" || fail "'$ref' cannot be the name of a branch, a tag or a commit"
	if [ -d "$repo" ]; then repo=$(absolute "$repo"); fi

	depth=
	if [ -e "$dir/.git/shallow" ] || ! own_git rev-parse -q --verify HEAD >/dev/null; then
		if [ "$shallow" != 0 ]; then
			depth=--depth=1
		elif [ -e "$dir/.git/shallow" ]; then
			depth=--unshallow
		fi
	fi
	say "Fetching $ref into $dir."
	if ! own_git fetch -q ${depth:+"$depth"} -- "$repo" "+$ref:$fetched"; then
		own_git ls-remote -- "$repo" HEAD >/dev/null 2>&1 || fail "cannot read the repository $repo (check the network, and --repo)"
		fail "cannot fetch '$ref' from $repo (--ref takes a branch, a tag or a commit's full hash)"
	fi
	own_git cat-file -e "$fetched:cmd/aether" 2>/dev/null || fail "'$ref' of $repo is not Aether's source: it has no cmd/aether"
}

check_out() {
	own_git checkout -q --detach "$fetched" || fail "cannot check out '$ref' in $dir, as Git says above"
	own_git update-ref "$installed" HEAD
	own_git config remote.origin.url "$repo"
	own_git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
	own_git config aether.ref "$ref"
}

build() {
	# From 1.21 on, Go fetches a newer toolchain here if it needs one and may.
	own_go list -m >/dev/null ||
		fail "Aether needs Go $(sed -n 's/^go //p' "$dir/go.mod") or later, and this is $(cd / && go version) (see https://go.dev/dl)"
	say "Building, which takes a few minutes the first time."
	own_go build -trimpath -ldflags '-s -w' -o bin/aether ./cmd/aether || fail "the build failed, as Go says above"
	say "Installed $("$dir/bin/aether" version) as $dir/bin/aether."
	say "Copy that file to a directory on your PATH, or run it from there."
}

dir=${AETHER_DIR:-aether} ref=${AETHER_REF:-} repo=${AETHER_REPO_URL:-} shallow=${AETHER_SHALLOW:-1}
demo=true made_dir=false made_repository=false
# In a hook of Git's, these name another repository.
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE

while [ $# -gt 0 ]; do
	case $1 in
	-d | --dir | -b | --ref | -r | --repo)
		set_option "$1" "${2-}"
		shift
		;;
	--dir=* | --ref=* | --repo=*) set_option "${1%%=*}" "${1#*=}" ;;
	-f | --full) shallow=0 ;;
	-n | --no-demo) demo=false ;;
	-h | --help)
		usage
		exit
		;;
	--)
		shift
		break
		;;
	*) misused "there is no option '$1'" ;;
	esac
	shift
done
$demo || [ $# -eq 0 ] || misused "--no-demo cannot go with flags for the demo"
dir=$(absolute "$dir")

command -v git >/dev/null || fail "Git is not installed (see https://git-scm.com/downloads)"
command -v go >/dev/null || fail "Go is not installed, or not on the PATH (see https://go.dev/dl)"

trap unclaim EXIT
trap 'exit 1' HUP INT TERM
claim
fetch
trap - EXIT HUP INT TERM
check_out
build
if $demo; then
	cd "$dir"
	exec "$dir/bin/aether" demo "$@"
fi
}
