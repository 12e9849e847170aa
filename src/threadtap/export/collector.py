"""Sends spans to a collector with OpenTelemetry's own exporter, which is the extra `otlp`.

That exporter is made to run beside an application, so it only logs a failure, and takes a redirect or a partial
success for success. It is therefore given an HTTP session that notes what the collector really answered.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status as Complaint
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from threadtap.errors import ThreadtapError
from threadtap.export.otlp import CLIENT, SCOPE, Span, nanoseconds, resource, stated
from threadtap.log import log
from threadtap.text import in_a_line
from threadtap.wire.addresses import THIS_MACHINE
from threadtap.wire.credentials import WITHHELD, credentials_of, public_url
from threadtap.wire.exchange import Request

TRACES_PATH = "/v1/traces"
MOST_SPANS, MOST_CHARACTERS = 512, 1_000_000  # in one request; many collectors refuse more than 4 MiB
LONGEST_REASON = 300
# Each variable of headers, with those that name the collector that it is for. The first that is set counts.
ENDPOINT, TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
HEADERS_FOR = {
    "OTEL_EXPORTER_OTLP_HEADERS": (ENDPOINT, TRACES_ENDPOINT),
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS": (TRACES_ENDPOINT, ENDPOINT),
}


class Collector:
    def __init__(self, url: str) -> None:
        """A URL without a path gets the usual one."""
        if not (origin := _origin(url)):
            raise ThreadtapError("--to takes the URL of a collector's OTLP/HTTP port, such as http://127.0.0.1:4318")
        parts = urlsplit(url.strip())
        self._url = parts._replace(path=parts.path if parts.path.strip("/") else TRACES_PATH).geturl()
        self._origin = origin

    def __str__(self) -> str:
        return public_url(self._url)

    def send(self, spans: Sequence[Span], notice: str) -> None:
        self._drop_other_collectors_headers()
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # it quotes a header that it cannot read
        session = _WatchedSession()
        session.trust_env = self._origin[1] not in THIS_MACHINE  # no proxy elsewhere can reach this loopback
        exporter = OTLPSpanExporter(self._url, session=session)
        source, scope = Resource(resource(notice)), InstrumentationScope(SCOPE, version("threadtap"))
        sent = 0
        for batch in _batches(spans):
            result = exporter.export([_as_readable(span, source, scope) for span in batch])
            if session.fault or result is not SpanExportResult.SUCCESS:
                so_far = f", after {sent:,} of {len(spans):,} spans" if sent else ""
                raise ThreadtapError(f"the collector at {self} {session.fault or 'was sent nothing'}{so_far}")
            sent += len(batch)
        exporter.shutdown()  # type: ignore[no-untyped-call]

    def _drop_other_collectors_headers(self) -> None:
        """The exporter reads them from the environment, where they hold a key for the collector named there."""
        for headers, endpoints in HEADERS_FOR.items():
            named = next((name for name in endpoints if os.environ.get(name)), None)
            if named and _origin(os.environ[named]) != self._origin and os.environ.pop(headers, None):
                log.warning(f"{headers} is not sent, since {named} names another collector")


class _WatchedSession(requests.Session):
    fault = ""  # of the latest request

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options["allow_redirects"] = False
        try:
            response = super().request(*arguments, **options)
        except (OSError, ValueError) as error:
            self.fault = f"could not be reached: {_cause(error)}"
            raise ThreadtapError(self.fault) from None  # which, unlike the original, is not tried again
        self.fault = _fault_in(response)
        headers = tuple((name, str(value)) for name, value in response.request.headers.items())
        for credential in credentials_of(Request(url=str(response.request.url), headers=headers)):
            self.fault = self.fault.replace(credential, WITHHELD)
        self.fault = in_a_line(self.fault, LONGEST_REASON)
        return response


def _cause(error: BaseException) -> str:
    """The library's own message quotes the URL or a header, and either may hold a key."""
    first = error
    while earlier := first.__cause__ or first.__context__:
        first = earlier
    return getattr(first, "strerror", None) or type(first).__name__


def _fault_in(response: requests.Response) -> str:
    kind = response.headers.get("content-type", "")
    if response.status_code >= 300:
        words = "" if "html" in kind else response.text
        with suppress(DecodeError):
            words = Complaint.FromString(response.content).message if "protobuf" in kind else words
        return f"answered HTTP {response.status_code}: {words}".removesuffix(": ")
    if "html" in kind and response.content:
        return "answered with a web page, so that is not its address for traces"
    with suppress(DecodeError):
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
        if partial.rejected_spans:
            return f"rejected {partial.rejected_spans:,} of the spans: {partial.error_message}".removesuffix(": ")
    return ""


def _origin(url: str) -> tuple[str, str, int] | None:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    return None


def _batches(spans: Sequence[Span]) -> Iterator[list[Span]]:
    batch: list[Span] = []
    characters = 0
    for span in spans:
        batch.append(span)
        characters += sum(len(str(value)) for value in span.attributes.values())
        if len(batch) == MOST_SPANS or characters >= MOST_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _as_readable(span: Span, source: Resource, scope: InstrumentationScope) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        name=span.name,
        context=context(span.id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=source,
        attributes=stated(span.attributes),
        events=[Event(each.name, stated(each.attributes), nanoseconds(each.at)) for each in span.events],
        kind=SpanKind.CLIENT if span.kind == CLIENT else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, span.reason) if span.has_failed else Status(),
        start_time=nanoseconds(span.started_at),
        end_time=nanoseconds(span.ended_at),
        instrumentation_scope=scope,
    )
