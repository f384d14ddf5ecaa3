from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.views.generic import RedirectView

from admin_policy import link_views
from admin_policy import views as personal
from admin_policy.errors import BadInput
from admin_policy.signin import oauth
from admin_policy.signin import views as sign_in
from admin_policy.sockets import NoSuchSocket
from cards import review_views, source_views
from cards import views as cards
from cards.delivery.webhooks import github_webhook
from crabfleet import views as overview
from crabfleet.api import api
from crabfleet.live import LiveConsumer
from crabfleet.operations.views import metrics_page, readyz
from relays.desktops import urls as desktops
from relays.previews.passes import open_preview
from relays.provisioned import ProvisionedTerminalConsumer
from relays.runner import RunnerConsumer
from relays.terminal import TerminalConsumer
from sessions import agent_views, internal_api, recording_views, workspace_views
from sessions import views as sessions

RUNNER_SOCKET = "api/agent/interactive-sessions/<key>/runner-pty"
PROVISION_SOCKET = "api/provision/interactive/<path:own_id>/pty"


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok", content_type="text/plain; charset=utf-8")


def needs_upgrade(request: HttpRequest, **parts: str) -> HttpResponse:
    raise BadInput("expected a WebSocket upgrade")


handler500 = "admin_policy.middleware.server_error"

urlpatterns = [
    path("", login_not_required(RedirectView.as_view(pattern_name="board"))),
    path("healthz", healthz),
    path("readyz", readyz),
    path("metrics", metrics_page),
    path("login", sign_in.login, name="login"),
    path("login/github", sign_in.login_with_github, name="github_login"),
    path("auth/github/callback", oauth.callback, name="github_callback"),
    path("auth/callback", agent_views.agent_settings, {"action": "finish_sign_in"}),
    path("native/link/<code>", link_views.link_device, name="link_device"),
    path("ssh/link/<code>", link_views.link_ssh_key, name="link_ssh_key"),
    path("logout", sign_in.logout, name="logout"),
    path("app", cards.board_page, name="board"),
    path("app/", cards.board_page),
    path("app/cards/new", cards.new_card, name="new_card"),
    path("app/cards/import", source_views.import_issues, name="import_issues"),
    path("app/cards/previews", source_views.previews, name="previews"),
    path("app/cards/from/<int:number>", source_views.card_from_source, name="card_from_source"),
    path("app/cards/<key>", cards.card_page, name="card"),
    path("app/cards/<key>/edit", cards.edit_card, name="edit_card"),
    path("app/cards/<key>/actions", cards.act_on_card, name="act_on_card"),
    path("app/cards/<key>/delete", cards.delete_card, name="delete_card"),
    path("app/cards/<key>/images/<int:number>", cards.image, name="card_image"),
    path("app/cards/<key>/review", review_views.review_page, name="review"),
    path("app/cards/<key>/comments", review_views.add_comment, name="add_comment"),
    path(
        "app/cards/<key>/comments/<int:number>/delete",
        review_views.delete_comment,
        name="delete_comment",
    ),
    path("app/start", overview.first_run_page, name="first_run"),
    path("app/palette", overview.palette_results, name="palette"),
    path("app/inbox", overview.inbox_page, name="inbox"),
    path("app/costs", overview.costs_page, name="costs"),
    path("app/settings", personal.settings_page, name="settings"),
    path("app/settings/hand-over", personal.hand_over, name="hand_over"),
    path("app/settings/agents", agent_views.agent_settings, name="agent_settings"),
    path("app/fleet/clean-up", sessions.clean_up, name="clean_up"),
    path("app/fleet", sessions.fleet_page, name="fleet"),
    path("app/terminals", sessions.terminals_page, name="terminals"),
    path("app/search", recording_views.search_page, name="search_recordings"),
    path("app/sessions/new", sessions.new_session, name="new_session"),
    path("app/sessions/<key>", sessions.session_page, name="session"),
    path("app/sessions/<key>/actions", sessions.act_on_session, name="act_on_session"),
    path("app/sessions/<key>/share", sessions.share, name="share"),
    path("app/sessions/<key>/delete", sessions.remove_session, name="remove_session"),
    path("app/sessions/<key>/checkpoints", workspace_views.checkpoints_dialog, name="checkpoints"),
    path("app/sessions/<key>/diagnostics", workspace_views.diagnostics_dialog, name="diagnostics"),
    path("app/sessions/<key>/tools", workspace_views.tools_dialog, name="tools"),
    path("app/sessions/<key>/archive/<name>", workspace_views.archived_file, name="archived_file"),
    path("app/sessions/<key>/ports/<int:port>", open_preview, name="preview"),
    path("app/sessions/<key>/screen", sessions.last_screen, name="last_screen"),
    path("app/sessions/<key>/replay", recording_views.replay_page, name="replay"),
    path("app/sessions/<key>/replay/<int:chapter>", recording_views.replay_page, name="replay"),
    path(
        "app/sessions/<key>/chapters/<int:chapter>", recording_views.chapter_events, name="chapter"
    ),
    path("app/sessions/<key>/recording.cast", recording_views.download, name="download_recording"),
    path("app/sessions/<key>/diff/from/<int:start>", sessions.diff, name="diff"),
    path("app/sessions/<key>/diff/file/<int:position>", sessions.file_diff, name="file_diff"),
    path("sessions/<key>", sessions.session_page, name="shared_session"),
    *desktops.urlpatterns,
    path("docs/", overview.docs_page, name="docs"),
    path("docs/<slug:name>", overview.docs_page, name="docs"),
    path("admin/", admin.site.urls),
    path("api/terminal/ws", needs_upgrade, name="terminal_socket"),
    path("api/live/ws", needs_upgrade, name="live_socket"),
    path(RUNNER_SOCKET, needs_upgrade, name="runner_socket"),
    path(PROVISION_SOCKET, needs_upgrade, name="provision_socket"),
    *(path(route, needs_upgrade, name=name) for route, name, _ in desktops.SOCKETS),
    path("api/github/webhook", github_webhook),
    path("api/", api.urls),
    path("internal/sessions/<key>", internal_api.session_for_host),
    path("internal/sessions/<key>/copy", internal_api.copy_for_host),
    path("internal/pulses", internal_api.pulses),
    path("internal/heartbeat", internal_api.heartbeat),
]

websocket_urlpatterns = [
    path("api/terminal/ws", TerminalConsumer.as_asgi()),
    path("api/live/ws", LiveConsumer.as_asgi()),
    path(RUNNER_SOCKET, RunnerConsumer.as_asgi()),
    path(PROVISION_SOCKET, ProvisionedTerminalConsumer.as_asgi()),
    *(path(route, consumer.as_asgi()) for route, _, consumer in desktops.SOCKETS),
    re_path("", NoSuchSocket.as_asgi()),
]
