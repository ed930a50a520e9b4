#!/usr/bin/env bash
# Git's signing program in the sandbox. It passes the text to the backend; see shell/signing.c.
[[ " $* " == *" -bsau "* ]] || exec gpg "$@"
exec 3<>"/dev/tcp/127.0.0.1/${NVIM_AGENT_SIGNER% *}" || exit
{ printf %s "${NVIM_AGENT_SIGNER#* }" && cat && printf '\0'; } >&3
signature=$(cat <&3)
[ -n "$signature" ] || exit
printf '%s\n' "$signature"
printf '\n[GNUPG:] SIG_CREATED \n' >&2
