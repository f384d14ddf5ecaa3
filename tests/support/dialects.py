"""The three providers' wire formats, to and from the Responses API's."""

import json
import uuid


def command_in(step):
    return json.loads(step["arguments"])["cmd"]


def is_call(step):
    return step["type"] != "message"


class Responses:
    key_header = "Authorization"

    def read(self, body, path):
        return body

    def opening(self, request):
        return [{"type": "response.created", "response": {"id": "r1"}}]

    def reply(self, request, step, usage):
        call_id = {"call_id": uuid.uuid4().hex} if is_call(step) else {}
        done = {"id": "r1", "model": request["model"], "usage": usage}
        return [
            {"type": "response.output_item.done", "item": step | call_id},
            {"type": "response.completed", "response": done},
        ]


def translated(body, model, messages, *, is_chore):
    """Each message is (role, its texts, how many tool results it holds)."""
    items = []
    for role, texts, results in messages:
        items += [{"type": "function_call_output"}] * results
        items += [{"role": role, "content": texts}] if texts and not results else []
    return {"model": model, "input": items, "text": {"format": is_chore}, "body": body}


class Messages:
    key_header = "x-api-key"

    def read(self, body, path):
        messages = []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"text": content}] if isinstance(content, str) else content
            texts = [block["text"] for block in blocks if "text" in block]
            messages.append((message["role"], texts, sum("tool_use_id" in each for each in blocks)))
        return translated(body, body["model"], messages, is_chore=not body.get("tools"))

    def opening(self, request):
        usage = {"input_tokens": 70, "cache_read_input_tokens": 20, "output_tokens": 1}
        usage |= {"cache_creation_input_tokens": 10}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": [], "usage": usage}
        return [{"type": "message_start", "message": message}]

    def reply(self, request, step, usage):
        if is_call(step):
            names = [tool["name"] for tool in request["body"]["tools"]]
            name = "bash" if "bash" in names else "Bash"
            block = {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex}",
                "name": name,
                "input": {},
            }
            arguments = json.dumps({"command": command_in(step)})
            delta, stop = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
        else:
            block = {"type": "text", "text": ""}
            delta, stop = {"type": "text_delta", "text": step["content"][0]["text"]}, "end_turn"
        return [
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop},
                "usage": {"output_tokens": 10},
            },
            {"type": "message_stop"},
        ]


class GenerateContent:
    key_header = "x-goog-api-key"

    def read(self, body, path):
        messages = [
            (
                each["role"],
                [part["text"] for part in each["parts"] if "text" in part],
                sum("functionResponse" in part for part in each["parts"]),
            )
            for each in body["contents"]
        ]
        model = path.rpartition("/")[2].partition(":")[0]
        return translated(body, model, messages, is_chore=not body.get("tools"))

    def opening(self, request):
        return []

    def reply(self, request, step, usage):
        if is_call(step):
            call = {"name": "run_shell_command", "args": {"command": command_in(step)}}
            part = {"functionCall": call}
        else:
            part = {"text": step["content"][0]["text"]}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        counts = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
        return [
            {"candidates": [candidate], "usageMetadata": counts, "modelVersion": request["model"]}
        ]


def for_path(path):
    if path.startswith("/v1beta/"):
        return GenerateContent()
    return Messages() if path.startswith("/v1/messages") else Responses()
