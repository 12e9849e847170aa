// A lane for each agent, a bar for each model call, and an arrow for all that passes between agents.

const LANE = 52, AXIS = 24, MARGIN = 28, NARROWEST = 12, WIDEST = 110, TICK_GAP = 110;
const endOf = (call) => call.started_at + (call.duration_ms || 0) / 1000;

/** Time keeps its order but not its scale: a lunch break and a 5 ms step must both fit. */
function timeScale(moments, room) {
  const times = [...new Set(moments)].sort((a, b) => a - b);
  const gaps = times.map((time, at) => (at ? Math.min(WIDEST, NARROWEST + 25 * Math.sqrt(time - times[at - 1])) : 0));
  const stretch = Math.max(1, (room - 4 * MARGIN) / (gaps.reduce((sum, gap) => sum + gap, 0) || 1));
  let x = MARGIN;
  const places = new Map(times.map((time, at) => [time, (x += gaps[at] * stretch)]));
  return { places, width: x + 3 * MARGIN - 1 };
}

function ticks(places, height) {
  const [start] = places.keys();
  let last = -TICK_GAP;
  return [...places].filter(([, x]) => x - last >= TICK_GAP && (last = x)).map(([time, x]) =>
    svg("g", { class: "tick" }, svg("line", { x1: x, x2: x, y1: AXIS - 6, y2: height }),
      svg("text", { x: x - 4, y: 13 }, time === start ? clock(time) : `+${duration((time - start) * 1000)}`)));
}

function callBar(call, x, y, open) {
  const failed = call.status >= 400 || call.cut_short;
  const kind = call.local ? "step" : failed ? "failed" : call.request_kind === "prewarm" ? "prewarm" : "model";
  const title = `${call.local ? "bridge step" : call.request_kind || "model call"}, ${duration(call.duration_ms || 0)}`;
  const width = Math.max(8, x(endOf(call)) - x(call.started_at) - 2);
  return svg("rect", { class: `call ${kind}`, "data-call": call.id, x: x(call.started_at), y: y - 9, width, height: 18, rx: 4,
    click: () => open(call.id) }, svg("title", {}, title));
}

function eventArrow(event, x, from, to, open) {
  const down = Math.sign(to - from), tip = to - 10 * down;
  const shape = down
    ? `M${x} ${from + 9 * down}V${tip - 7 * down}m-4 0h8l-4 ${7 * down}z`
    : `M${x} ${from - 20}l5 5l-5 5l-5 -5z`;
  return svg("g", { class: `arrow ${event.kind}`, "data-event": event.index, click: () => open(event) },
    svg("title", {}, `${event.kind}: ${event.text.slice(0, 300)}`),
    svg("path", { d: shape, class: "reach" }), svg("path", { d: shape }),
    svg("text", { x: x + 7, y: down ? tip - 12 * down + 4 : from - 12 }, (event.encrypted ? "encrypted " : "") + event.kind));
}

function drawTimeline(agents, calls, events, room, openCall, openEvent) {
  const middle = (index) => AXIS + LANE * (index + 0.5);
  const byThread = new Map(agents.map((agent, index) => [agent.thread || "", middle(index)]));
  const byPath = new Map(agents.map((agent, index) => [agent.path, middle(index)]));
  calls = calls.filter((call) => byThread.has(call.thread));
  const moments = [...calls.flatMap((call) => [call.started_at, endOf(call)]), ...events.map((event) => event.at)];
  const { places, width } = timeScale(moments, room), x = (time) => places.get(time);
  const height = AXIS + LANE * agents.length;
  const lanes = agents.map((agent, index) => {
    const own = [...calls.filter((call) => call.thread === (agent.thread || "")).map((call) => call.started_at),
      ...events.filter((event) => [event.sender, event.recipient].includes(agent.path)).map((event) => event.at)].map(x);
    const [x1, x2] = [own.reduce((a, b) => Math.min(a, b), width), own.reduce((a, b) => Math.max(a, b), 0)];
    return x1 < x2 && svg("line", { class: "life", x1, x2, y1: middle(index), y2: middle(index) });
  });
  const arrows = events.map((event) => {
    const from = byPath.get(event.sender) ?? byPath.get(event.recipient);
    return eventArrow(event, x(event.at), from, byPath.get(event.recipient) ?? from, openEvent);
  });
  return svg("svg", { width, height }, ticks(places, height), lanes,
    calls.map((call) => callBar(call, x, byThread.get(call.thread), openCall)), arrows);
}
