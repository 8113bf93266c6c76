"""syslog-ng and OpenTelemetry's exporter, configured by the very blocks of docs/senders.md."""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp

ADDRESS = f"127.0.0.1:{os.environ['HTTP_PORT']}"
PAGE = Path("docs/senders.md").read_text(encoding="utf-8")
LOGIN = {"Authorization": "Basic " + base64.b64encode(b"app:secret").decode()}
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def block(language, containing):
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
    (found,) = (text for text in blocks if containing in text)
    return found.replace("127.0.0.1:8093", ADDRESS)


def post(path, body, headers):
    request = urllib.request.Request(f"http://{ADDRESS}{path}", body, headers)
    try:
        with OPENER.open(request) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def events(series):
    """Those whose keys start so, in the order of their numbers."""
    statement = (
        f"SELECT RAW d FROM default d WHERE META().id LIKE '{series}%' AND IS_OBJECT(d) "
        "ORDER BY LENGTH(META().id), META().id"
    )
    form = urllib.parse.urlencode({"statement": statement}).encode()
    return json.loads(post("/query/service", form, LOGIN)[1])["results"]


class SyslogNg(unittest.TestCase):
    def test_each_line_arrives_once_in_its_own_hour(self):
        messages = [f'user "{number}" left\tcafé \\' for number in range(2500)]
        lines = [
            f"<11>1 2015-06-22T18:41:44+02:00 edge-1 sshd 7 - - {m}" for m in messages
        ]
        lines.append("<14>1 2015-06-22T17:00:00Z edge-1 - - - - nameless")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "log").write_text("\n".join(lines) + "\n", encoding="utf-8")
            (folder / "conf").write_text(
                "@version: 3.38\noptions { keep-hostname(yes); };\n"
                f'source s_src {{ file("{folder}/log" flags(syslog-protocol)); }};\n'
                + block("syslog-ng", "http(")
            )
            files = {
                "cfgfile": "conf",
                "persist-file": "state",
                "pidfile": "pid",
                "control": "ctl",
            }
            flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
            with subprocess.Popen(
                ["/usr/sbin/syslog-ng", "-F", "--no-caps", *flags]
            ) as sender:
                try:
                    deadline = time.monotonic() + 60
                    while not events("unknown::2015062217::"):
                        self.assertIsNone(sender.poll())
                        self.assertLess(time.monotonic(), deadline)
                        time.sleep(0.1)
                finally:
                    sender.terminate()
        common = {
            "time": "2015-06-22T18:41:44+02:00",
            "host": "edge-1",
            "program": "sshd",
        }
        expected = [
            {**common, "level": "err", "message": message} for message in messages
        ]
        self.assertEqual(events("sshd::2015062216::"), expected)


class OpenTelemetry(unittest.TestCase):
    def test_the_exporters_records_arrive_as_plain_json(self):
        more = """
from opentelemetry.sdk.trace import TracerProvider
with TracerProvider().get_tracer("t").start_as_current_span("s") as span:
    print(f"{span.context.trace_id:032x} {span.context.span_id:016x}")
    values = {"yes": True, "less": -1, "half": 0.5, "list": ["a", "b"], "map": {"é": b"abc"}}
    for number in range(1000):
        logging.warning("line\\n%d", number, extra=values)
"""
        script = block("sh", "OTEL_") + 'exec "$0" -c "$1"'
        command = ["bash", "-c", script, sys.executable, block("python", "OTLP") + more]
        ran = subprocess.run(command, check=True, capture_output=True, text=True)
        self.assertEqual(ran.stderr, "")

        (error,) = events("ERROR::")
        shown = json.loads(block("json", "payment declined"))
        for field in [
            "severity",
            "body",
            "attributes",
            "severity_number",
            "scope",
            "service",
        ]:
            self.assertEqual(error[field], shown[field])
        self.assertEqual(error["resource"]["telemetry.sdk.language"], "python")
        warnings = sorted(events("WARN::"), key=lambda event: event["time"])
        self.assertEqual(
            [it["body"] for it in warnings], [f"line\n{n}" for n in range(1000)]
        )
        self.assertEqual(
            [warnings[0]["trace_id"], warnings[0]["span_id"]], ran.stdout.split()
        )
        values = {
            "yes": True,
            "less": -1,
            "half": 0.5,
            "list": ["a", "b"],
            "map": {"é": "YWJj"},
        }
        self.assertEqual(warnings[0]["attributes"], values)

    def test_its_own_classes_read_the_replies(self):
        request = otlp.ExportLogsServiceRequest()
        records = request.resource_logs.add().scope_logs.add().log_records
        records.add(event_name="named")
        for _ in range(200):
            records.add()
        path, body = "/v1/logs?type_field=event_name", request.SerializeToString()
        protobuf = {"Content-Type": "application/x-protobuf"}

        status, reply = post(path, body, LOGIN | protobuf)
        partial = otlp.ExportLogsServiceResponse.FromString(reply).partial_success
        self.assertEqual((status, partial.rejected_log_records), (200, 200))
        self.assertRegex(partial.error_message, '^record 2: no field "event_name"')
        for sent, headers, expected, words in [
            (body[:-1], LOGIN | protobuf, 400, "not valid OTLP"),
            (body, protobuf, 401, "login"),
        ]:
            status, reply = post(path, sent, headers)
            self.assertEqual(status, expected)
            self.assertIn(words, Status.FromString(reply).message)
        self.assertEqual(len(events("named::")), 1)


if __name__ == "__main__":
    unittest.main()
