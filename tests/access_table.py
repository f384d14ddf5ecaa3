"""Who may do what. Every page, route and socket has a row, and a test fails if one has none.

The owner, a maintainer, has a running card, a shell and a finished session. The controller, the
viewer and the lapsed hold grants on both sessions, and the link is to both as well. The stranger
is a maintainer, and the admin has the owner role.

    Y  allowed, though the action may not apply just now     F  forbidden (403)
    N  not found (404)                                       S  must sign in first
    R  the socket reads                                      T  the socket reads and types
"""

CAST = ("owner", "controller", "viewer", "lapsed", "stranger", "admin", "link", "anonymous")

ANYONE = "YYYYYYYY"
SIGNED_IN = "YYYYYYSS"
MAINTAINERS = "YYFYYYSS"  # The viewer also has the viewer role.
ADMINS = "FFFFFYSS"
PRIVATE = "YNNNNNSS"
GUESTS = "YYYNNNSS"
CONTROLLERS = "YYFNNNSS"
MANAGERS = "YFFNNNSS"
GUESTS_AND_LINK = "YYYNNNYS"

CARD_ACTIONS = (
    *("start", "pulse", "retry", "stop", "stall", "follow_up", "withdraw", "takeover"),
    *("hand_back", "move", "advance", "approve", "watch", "attach"),
    *("archive", "unarchive", "mark_reviewed"),
    *("allow", "add_tools", "run_workflow", "create_cards", "relocate"),
    *("message", "resume", "pick", "reject", "approve_plan", "pause"),
    *("answer", "accept_spec", "feedback", "promote", "serve", "stop_serving"),
)
SESSION_ACTIONS = {
    "attach": CONTROLLERS,
    "request_control": GUESTS,
    **dict.fromkeys(["stop", "push", "dismiss", "extend", "resume", "relocate"], MANAGERS),
    **dict.fromkeys(["share_link", "disable_share"], MANAGERS),
    **dict.fromkeys(["approve_control", "deny_control", "revoke_control"], MANAGERS),
    **dict.fromkeys(["enable_multiplayer", "disable_multiplayer"], MANAGERS),
}
NEW = {"repo": "acme/demo", "prompt": "x"}
COMMENT = {"path": "a.txt", "line": 1, "body": "x"}
IMPORT = {"repo": "acme/demo", "label": "bug"}

# Method, path, who may, and what is sent.
ROUTES = [
    ("GET", "/", ANYONE),
    ("GET", "/healthz", ANYONE),
    ("GET", "/readyz", ANYONE),
    ("GET", "/metrics", "SSSSSSSS"),
    ("GET", "/login", ANYONE),
    ("GET", "/login/github", ANYONE),
    ("GET", "/auth/github/callback", "SSSSSSSS"),
    ("POST", "/logout", ANYONE),
    ("GET", "/app", SIGNED_IN),
    ("GET", "/app/", SIGNED_IN),
    ("GET", "/app/fleet", SIGNED_IN),
    ("GET", "/app/terminals", SIGNED_IN),
    ("GET", "/docs/", ANYONE),
    ("GET", "/docs/spec", ANYONE),
    ("GET", "/app/start", MAINTAINERS),
    ("POST", "/app/start", MAINTAINERS, {"step": "key", "key": "sk-test"}),
    ("POST", "/app/start", ADMINS, {"step": "repo", "address": "acme/demo"}),
    ("GET", "/app/palette?q=fix", SIGNED_IN),
    ("GET", "/app/inbox", SIGNED_IN),
    ("GET", "/app/costs", SIGNED_IN),
    ("GET", "/app/settings", SIGNED_IN),
    ("POST", "/app/settings", "YNNNNNSS", {"action": "revoke_token", "token": "1"}),
    ("GET", "/app/settings/agents", SIGNED_IN),
    ("GET", "/auth/callback", SIGNED_IN),
    ("POST", "/app/fleet/clean-up", SIGNED_IN),
    ("POST", "/app/sessions/{ended}/delete", MANAGERS),
    ("POST", "/app/sessions/{shell}/checkpoints", MANAGERS),
    ("GET", "/app/sessions/{shell}/diagnostics", CONTROLLERS),
    ("POST", "/app/sessions/{shell}/tools", CONTROLLERS, {"tool": "health"}),
    ("GET", "/native/link/unknown", SIGNED_IN),
    ("GET", "/ssh/link/unknown", SIGNED_IN),
    ("GET", "/app/sessions/{ended}/archive/events.ndjson", GUESTS),
    ("GET", "/app/sessions/{shell}/ports/3000", GUESTS),
    ("POST", "/app/settings/hand-over", "FFFFFFSS"),
    ("POST", "/app/cards/new", MAINTAINERS, NEW),
    ("GET", "/app/cards/previews", SIGNED_IN),
    ("POST", "/app/cards/import", MAINTAINERS, IMPORT),
    ("POST", "/app/cards/from/1", MAINTAINERS, NEW),
    ("GET", "/app/cards/{card}", PRIVATE),
    ("POST", "/app/cards/{card}/delete", PRIVATE),
    ("GET", "/app/cards/{card}/images/1", PRIVATE),
    ("POST", "/app/cards/{card}/images/1", PRIVATE),
    ("GET", "/app/cards/{card}/review", PRIVATE),
    ("POST", "/app/cards/{card}/comments", PRIVATE, COMMENT),
    ("POST", "/app/cards/{card}/comments/1/delete", PRIVATE),
    ("POST", "/app/cards/{card}/edit", PRIVATE, NEW),
    *(("POST", "/app/cards/{card}/actions", PRIVATE, {"action": name}) for name in CARD_ACTIONS),
    ("POST", "/app/sessions/new", MAINTAINERS, NEW | {"agent": "bash"}),
    ("GET", "/app/sessions/{shell}", GUESTS_AND_LINK),
    ("GET", "/sessions/{shell}", GUESTS_AND_LINK),
    *(
        ("POST", "/app/sessions/{shell}/actions", who, {"action": name})
        for name, who in SESSION_ACTIONS.items()
    ),
    ("GET", "/app/sessions/{shell}/share", MANAGERS),
    ("POST", "/app/sessions/{shell}/share", MANAGERS, {"action": "share_link"}),
    ("GET", "/app/sessions/{ended}/screen", "YYYNNNYN"),
    ("GET", "/app/search?q=words", SIGNED_IN),
    ("GET", "/app/sessions/{ended}/replay", GUESTS),
    ("GET", "/app/sessions/{ended}/replay/{chapter}", GUESTS),
    ("GET", "/app/sessions/{ended}/chapters/{chapter}", GUESTS),
    ("GET", "/app/sessions/{ended}/recording.cast", GUESTS),
    ("GET", "/app/sessions/{ended}/diff/from/0", GUESTS),
    ("GET", "/app/sessions/{ended}/diff/file/0", GUESTS),
    ("GET", "/api/", "NNNNNNNN"),
    ("GET", "/api/openapi.json", ANYONE),
    ("GET", "/api/auth", ANYONE),
    ("POST", "/api/login/token", "SSSSSSSS", {"token": "a guess"}),
    ("POST", "/api/login/dev", "NNNNNNNN", {"id": "x"}),
    ("POST", "/api/logout", ANYONE),
    ("GET", "/api/session", SIGNED_IN),
    ("GET", "/api/state", SIGNED_IN),
    ("GET", "/api/fleet", SIGNED_IN),
    ("GET", "/api/inbox", SIGNED_IN),
    ("GET", "/api/usage", SIGNED_IN),
    ("GET", "/api/github/refs?number=1", MAINTAINERS),
    ("POST", "/api/github/import", MAINTAINERS, IMPORT),
    ("POST", "/api/github/webhook", "NNNNNNNN"),  # Until it has a secret.
    ("GET", "/api/tokens", SIGNED_IN),
    ("POST", "/api/tokens", SIGNED_IN, {"name": "x"}),
    ("DELETE", "/api/tokens/1", PRIVATE),
    ("POST", "/api/admin/allow", ADMINS, {"value": "x"}),
    ("DELETE", "/api/admin/allow/@stranger", ADMINS),
    ("POST", "/api/admin/repos", ADMINS, {"repo": "acme/demo"}),
    ("DELETE", "/api/admin/repos/acme/demo", ADMINS),
    ("PUT", "/api/admin/policy", ADMINS, {"cap": 3}),
    ("POST", "/api/admin/workflows/evaluate", ADMINS, {"repo": "acme/demo"}),
    ("POST", "/api/admin/scheduler/tick", ADMINS),
    ("GET", "/api/workflows", SIGNED_IN),
    ("GET", "/api/cards", SIGNED_IN),
    ("POST", "/api/cards", MAINTAINERS, NEW),
    ("GET", "/api/cards/{card}", PRIVATE),
    ("PATCH", "/api/cards/{card}", PRIVATE, {"title": "x"}),
    ("DELETE", "/api/cards/{card}", PRIVATE),
    ("POST", "/api/cards/{card}/images", PRIVATE),
    ("POST", "/api/cards/{card}/comments", PRIVATE, COMMENT),
    ("GET", "/api/cards/{card}/runs", PRIVATE),
    ("GET", "/api/cards/{card}/changes", PRIVATE),
    *(("POST", "/api/cards/{card}/actions", PRIVATE, {"action": name}) for name in CARD_ACTIONS),
    ("GET", "/api/interactive-sessions", SIGNED_IN),
    ("POST", "/api/interactive-sessions", MAINTAINERS, NEW),
    ("POST", "/api/interactive-sessions", MANAGERS, NEW | {"parentSessionId": "{shell}"}),
    ("GET", "/api/interactive-sessions/{shell}", GUESTS),
    ("GET", "/api/interactive-sessions/{shell}/logs", GUESTS),
    ("GET", "/api/interactive-sessions/{shell}/transcript", GUESTS),
    ("POST", "/api/interactive-sessions/{shell}/summary", MANAGERS, {"summary": "x"}),
    *(
        ("POST", "/api/interactive-sessions/{shell}/actions", who, {"action": name})
        for name, who in SESSION_ACTIONS.items()
    ),
    ("GET", "/api/interactive-sessions/{shell}/grants", PRIVATE),
    ("POST", "/api/interactive-sessions/{shell}/grants", PRIVATE, {"principal": "stranger"}),
    ("DELETE", "/api/interactive-sessions/{shell}/grants/{viewer}", PRIVATE),
    ("POST", "/api/interactive-sessions/cleanup", SIGNED_IN),
    ("GET", "/api/interactive-sessions/{shell}/checkpoints", MANAGERS),
    ("POST", "/api/interactive-sessions/{shell}/checkpoints", MANAGERS),
    ("POST", "/api/interactive-sessions/{shell}/checkpoints/cp-1/restore", MANAGERS),
    ("DELETE", "/api/interactive-sessions/{shell}/checkpoints/cp-1", MANAGERS),
    ("GET", "/api/interactive-sessions/{shell}/diagnostics", CONTROLLERS),
    ("POST", "/api/interactive-sessions/{shell}/clipboard", CONTROLLERS),
    ("POST", "/api/interactive-sessions/{ended}/message", CONTROLLERS, {"message": "x"}),
    ("GET", "/api/interactive-sessions/{ended}/recording", GUESTS),
    ("GET", "/api/search?q=words", SIGNED_IN),
    ("GET", "/api/shared-sessions/{shell}", "NNNNNNYN"),
    ("GET", "/api/interactive-sessions/{shell}/vnc", CONTROLLERS),
    ("GET", "/api/repos", SIGNED_IN),
    ("GET", "/api/repos/match?address=acme/demo", SIGNED_IN),
    ("PUT", "/api/keys/openai", SIGNED_IN, {"key": "sk-x"}),
    ("GET", "/api/doctor", MAINTAINERS),
    ("POST", "/api/native/v1/auth/device", ANYONE, {"clientName": "x"}),
    ("POST", "/api/native/v1/auth/token", "SSSSSSSS", {"deviceCode": "a guess"}),
    ("GET", "/api/agent/interactive-sessions/{shell}/runner-pty", ANYONE),
    ("GET", "/api/provision/interactive/x/pty", ANYONE),
    ("GET", "/api/terminal/ws", ANYONE),  # Without an upgrade, these only say that they need one.
    ("GET", "/api/live/ws", ANYONE),
    ("GET", "/app/sessions/{shell}/desktop", "NNNNNNSS"),  # A container has none.
    ("GET", "/app/desktops/hosts/studio", PRIVATE),
    ("POST", "/app/desktops/hosts/studio/delete", PRIVATE),
    ("POST", "/app/desktops/new", SIGNED_IN),
    ("GET", "/app/desktops/1", PRIVATE),
    ("POST", "/app/desktops/1/edit", PRIVATE),
    ("POST", "/app/desktops/1/wake", PRIVATE),
    ("POST", "/app/desktops/1/delete", PRIVATE),
    *((method, "/api/desktop-hosts/studio", SIGNED_IN) for method in ("PUT", "POST", "DELETE")),
    ("GET", "/api/connector/v1/session", "SSSSSSSS"),
    ("POST", "/api/connector/v1/auth/renew", "SSSSSSSS"),
    ("PUT", "/api/connector/v1/desktop-hosts/studio", "SSSSSSSS"),
    ("DELETE", "/api/connector/v1/desktop-hosts/studio", "SSSSSSSS"),
    ("POST", "/api/connector/v1/desktop-hosts/studio/recover", "SSSSSSSS"),
    ("GET", "/api/desktop-hosts/studio/relay/host", ANYONE),
    ("GET", "/api/desktop-hosts/studio/relay/viewer", ANYONE),
    ("GET", "/api/interactive-sessions/{shell}/desktop/ws", ANYONE),
    ("GET", "/api/saved-desktops/1/ws", ANYONE),
    ("GET", "/internal/sessions/{shell}", "NNNNNNNN"),
    ("GET", "/internal/sessions/{shell}/copy", "NNNNNNNN"),
    ("POST", "/internal/pulses", "NNNNNNNN"),
    ("POST", "/internal/heartbeat", "NNNNNNNN"),
]
# A cookie opens nothing else under these. Under /api/ssh/, a linked key has its owner's rows.
FOR_PROGRAMS = ("/api/ssh/", "/api/agent/", "/api/openclaw/", "/api/provision/", "/api/native/")
# Every page under /admin/ is shut to all but the admin. tests/web/test_console.py has the rest.
ADMIN_PAGES = ADMINS

SOCKETS = {
    "api/terminal/ws": "TTRNNNRS",
    "api/live/ws": "RRRRRRSS",
    "api/agent/interactive-sessions/<key>/runner-pty": "SSSSSSSS",
    "api/provision/interactive/<path:own_id>/pty": "SSSSSSSS",
    "api/desktop-hosts/<key>/relay/host": "SSSSSSSS",  # Only its ownership token opens it.
    "api/desktop-hosts/<key>/relay/viewer": "RNNNNNSS",
    "api/interactive-sessions/<key>/desktop/ws": "RRRNNNSS",  # test_desktops.py tries the typing.
    "api/saved-desktops/<int:pk>/ws": "RNNNNNSS",
    "": "NNNNNNNN",  # Any other path.
}
