"""A model server on loopback that makes a real agent call the tools that a test names, in three wire formats."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _anthropic(name, arguments, number):
    block = (
        {"type": "tool_use", "id": f"call{number}", "name": name, "input": {}}
        if name
        else {"type": "text", "text": ""}
    )
    delta = (
        {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        if name
        else {"type": "text_delta", "text": "Done"}
    )
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"m{number}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if name else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def _responses(name, arguments, number):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    if name:
        namespace, _, name = name.rpartition(".")
        item = {
            "type": "function_call",
            "call_id": f"call{number}",
            "name": name,
            "arguments": json.dumps(arguments),
        }
        item |= {"namespace": namespace} if namespace else {}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{number}"}},
    ]


def _gemini(name, arguments, number):
    part = {"functionCall": {"name": name, "args": arguments}} if name else {"text": "Done"}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_FORMATS = {"/messages": _anthropic, "/responses": _responses, ":streamGenerateContent": _gemini}


@contextmanager
def scripted(calls):
    """Its URL, and the requests that it got. Each that offers the first call's tool is answered with the next call."""
    pending, requests = list(calls), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            events = next(
                (each for end, each in _FORMATS.items() if self.path.partition("?")[0].endswith(end)), None
            )
            self.send_response(200 if events else 404)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            requests.append(request)
            works = pending and f'"{calls[0][0]}"' in json.dumps(request.get("tools"))
            for event in (
                events(*(pending.pop(0) if works else (None, None)), len(requests)) if events else ()
            ):
                heading = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{heading}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
