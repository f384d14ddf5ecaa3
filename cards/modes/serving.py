"""Running a Forge's app in a session of its own. Each function expects the card to be locked."""

from admin_policy.text import one_line
from cards.history import log_event
from cards.launching import new_workspace
from cards.models import Card, ModeRun
from sessions.actions import launch, stop_session
from sessions.models import Session

PORT = 8080
START = f"PORT={PORT} sh serve.sh"
COMMAND = f"sh install.sh && {START}"
HEALTH_CHECK = f"""\
# serve.sh answers GET /health within 30 seconds
{START} &
ask() {{ printf 'GET /health HTTP/1.0\\r\\n\\r\\n' >&3; timeout 5 head -n 1 <&3; }}
while :; do
  status=$( (ask 3<> /dev/tcp/127.0.0.1/{PORT}) 2> /dev/null || true)
  case $status in *" 200"*) exit 0 ;; *" 4"??" "*) break ;; esac
  kill -0 $! && [ $SECONDS -lt 30 ] && sleep 0.1 || break
done
echo "GET /health gave ${{status:-no answer}}"
exit 1"""
VERIFICATION = ["sh install.sh", "sh test.sh", HEALTH_CHECK]


def serve(card: Card, run: ModeRun) -> None:
    """Serve the result. Every version gets the same home, and so the same data."""
    last = run.serving
    run.serve_wanted = bool(last and not last.is_finished)
    if last and run.serve_wanted:
        stop_session(last, actor=None)
    else:
        reusable = last and not last.workspace.removal and not last.workspace.is_in_use()
        purpose = one_line(f"The app of {card}: {card.title}")
        session = Session(
            owner=card.owner,
            workspace=last.workspace if last and reusable else new_workspace(card, seat="served"),
            command=COMMAND,
            purpose=purpose,
            summary=purpose,
            commit_message=f"Save what the app of {card} wrote",
        )
        run.serving = launch(session, actor=None)
        log_event(card, f"serving {run.result} in {session}")
    run.save(update_fields=["serving", "serve_wanted"])


def stop(run: ModeRun) -> None:
    run.serve_wanted = False
    run.save(update_fields=["serve_wanted"])
    if run.serving:
        stop_session(run.serving, actor=None)
