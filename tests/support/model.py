"""A stand-in for the model providers' APIs, playing scripts that tests write.

Scripts and requests are kept in the Responses API's shape; `dialects` translates the others.
"""

import json
import threading
import uuid
from dataclasses import dataclass, field

from tests.support import dialects
from tests.support.http import QuietHandler, StandIn

KEY = "sk-test-canary-7f3a9c1e5b"
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


def run(command):
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
    return {"type": "function_call", "name": "exec_command", "arguments": arguments}


def patch(text):
    return {"type": "custom_tool_call", "name": "apply_patch", "input": text}


def say(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


@dataclass
class Refuse:
    status: int
    message: str
    then: dict | None = None  # The reply to a second try.
    given: bool = False
    details: dict = field(default_factory=dict)


@dataclass
class Pause:
    """Begins a reply, and finishes it with `step` only once the test lets it go."""

    step: dict
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    arrivals: int = 0

    def wait(self):
        assert self.reached.wait(60), "the agent never asked for this reply"

    def release(self):
        self.released.set()


def user_messages(request):
    return [json.dumps(item["content"]) for item in request["input"] if item.get("role") == "user"]


class Model(StandIn):
    def __init__(self, host="127.0.0.1"):
        super().__init__(Handler, host)
        self.settings = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.url}/v1"}
        self.settings |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url}
        self.settings |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url}
        self.keys = {KEY}
        self.scripts = {}
        self.requests = []
        self.usage = USAGE
        self.as_reviewer = []  # The steps of each review, in turn.

    def on(self, words, *steps):
        """Play these steps when the latest message holds the words. Returns the words."""
        self.scripts[words] = steps
        return words

    def script(self, *steps):
        """Returns a prompt that plays these steps."""
        return self.on(f"task-{uuid.uuid4().hex[:8]}", *steps)

    def requests_about(self, words):
        return [each for each in self.requests if words in user_messages(each)[-1]]

    def next_step(self, request):
        if request.get("text", {}).get("format"):  # An agent asks for a title, or which model.
            return say('{"title": "Scripted", "complexity_reasoning": "", "complexity_score": 1}')
        self.requests.append(request)
        items = request["input"]
        latest = max(index for index, item in enumerate(items) if item.get("role") == "user")
        message = user_messages(request)[-1]
        done = sum(item.get("type", "").endswith("_call_output") for item in items[latest:])
        if "You are reviewing" in message:
            steps = self.as_reviewer[0]
            return (self.as_reviewer.pop(0) if done == len(steps) - 1 else steps)[done]
        if known := [words for words in self.scripts if words in message]:
            steps = self.scripts[max(known, key=message.rfind)]
            return steps[done] if done < len(steps) else say("Done.")
        return say("No script matches this message.")


class Handler(QuietHandler):
    def do_POST(self):
        dialect = dialects.for_path(self.path)
        request = dialect.read(json.loads(self.body()), self.path)
        step = self.server.next_step(request)
        request["key"] = key = self.headers.get(dialect.key_header, "").removeprefix("Bearer ")
        if key not in self.server.keys:
            step = Refuse(401, f"Incorrect API key provided: {key}")
        if isinstance(step, Refuse) and step.given and step.then:
            step = step.then
        if isinstance(step, Refuse):
            step.given = True
            self.begin(step.status, "application/json")
            self.wfile.write(
                json.dumps({"error": {"message": step.message, **step.details}}).encode()
            )
            return
        streamed = ":generateContent" not in self.path
        self.begin(200, "text/event-stream" if streamed else "application/json")
        self.send_events(dialect.opening(request), streamed)
        if isinstance(step, Pause):
            step.arrivals += 1
            step.reached.set()
            step.released.wait(120)
            step = step.step
        self.send_events(dialect.reply(request, step, self.server.usage), streamed)

    def send_events(self, events, streamed):
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            text = json.dumps(event)
            self.wfile.write((f"{name}data: {text}\n\n" if streamed else text).encode())
