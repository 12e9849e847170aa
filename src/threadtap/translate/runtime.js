// Runs a model's script inside Codex's own V8, with the five V1 tools added.
//
// A running cell cannot receive data. So when the script waits for a V1 call, this saves a journal, reports the
// call with `notify` and ends the cell. A later cell brings the results and runs the script again from the top,
// while the journal supplies all that it saw before and mutes all that it did.
//
// cells.py drops comment lines and indentation, and joins the lines: end every statement with a semicolon.
async function bridge(job, saved, reply) {
  "use strict";
  const host = Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, globalThis[name]]));
  const { parse, stringify } = JSON;
  const clock = Date.now;
  const SCRIPT_NAME = "model_script.mjs";
  const journal = saved ?? {
    round: 0,
    printed: 0,
    // [answer, times] for each clock reading, `load` and effect.
    answers: [],
    // [id, outcome] for each tool call and timer, in the order in which they settled.
    settled: [],
    seed: [0, 0, 0, 0].map(() => (Math.random() * 2 ** 32) | 0),
  };
  // Each is a {tool}, an {agentTool} or a timer with its {due} time.
  const pending = new Map();
  const waiting = (kind) => [...pending.values()].filter((operation) => kind in operation);
  const { promise: ending, resolve: succeed, reject: fail } = Promise.withResolvers();
  let replaying = saved !== undefined, ended = false, afterwards, pollAt = Infinity;
  let nextId = 1, toolsInFlight = 0, steps = 0, resultsLeft = 0;

  const unpack = (outcome) => {
    const parsed = parse(outcome);
    if ("error" in parsed) throw parsed.error;
    return parsed.value;
  };
  const thrown = (error) => ({ error: error instanceof Error ? String(error) : error ?? null });
  let answerAt = 0, repeatsUsed = 0, unread = journal.answers.reduce((sum, [, times]) => sum + times, 0);
  const once = (act) => {
    if (unread > 0) {
      unread--;
      if (repeatsUsed++ === journal.answers[answerAt][1]) [answerAt, repeatsUsed] = [answerAt + 1, 1];
      return unpack(journal.answers[answerAt][0]);
    }
    let outcome;
    try { outcome = stringify({ value: act() }); } catch (error) { outcome = stringify(thrown(error)); }
    const last = journal.answers.at(-1);
    if (last?.[0] === outcome) last[1]++; else journal.answers.push([outcome, 1]);
    return unpack(outcome);
  };

  // Text is held for the last cell, so that Codex applies its output budget to the script as a whole.
  let held = [], textCount = 0, holding = true, didPrint = false;
  const print = () => {
    for (const value of held.splice(0)) { host.text(value); didPrint = true; }
    journal.printed = Math.max(journal.printed, textCount);
  };
  const stopHolding = () => { holding = false; print(); };
  host.setTimeout(stopHolding, job.hold_ms);
  globalThis.text = (value) => {
    const snapshot = Object(value) === value ? stringify(value) : value;
    if (textCount++ >= journal.printed) held.push(snapshot);
    if (!holding) print();
  };
  for (const name of ["image", "audio", "generatedImage", "content"].filter((name) => name in host)) {
    globalThis[name] = (...values) => once(() => { print(); didPrint = true; host[name](...values); });
  }
  globalThis.yield_control = () => once(() => { stopHolding(); host.yield_control(); });
  globalThis.store = (...values) => once(() => host.store(...values));
  globalThis.load = (key) => once(() => host.load(key));
  // Whatever the script passes on, a command's output included, must never read as a report.
  const quoted = (value) => (typeof value === "string" && value.includes(job.mark) ? job.mark + value : value);
  globalThis.notify = (value) => once(() => host.notify(quoted(value)));
  const tidy = () => { print(); if (saved) host.store(job.slot, null); };
  globalThis.exit = () => { tidy(); host.exit(); };

  Date.now = () => once(clock);
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (target, values, kind) => Reflect.construct(target, values.length ? values : [target.now()], kind),
    apply: (target) => String(new target(target.now())),
  });
  // sfc32: a seed is smaller than a journal of every number drawn.
  let [a, b, c, d] = journal.seed;
  const draw = () => {
    const sum = (a + b + d) | 0;
    [a, b, c, d] = [b ^ (b >>> 9), (c + (c << 3)) | 0, (((c << 21) | (c >>> 11)) + sum) | 0, (d + 1) | 0];
    return sum >>> 0;
  };
  Math.random = () => ((draw() >>> 11) * 2 ** 32 + draw()) / 2 ** 53;

  const end = (conclude) => { if (!ended) { ended = true; conclude(); } };
  const withoutOwnFrames = (error) => {
    const isOwn = (line) => /^\s+at /.test(line) && !line.includes(SCRIPT_NAME);
    const keep = (line) => line.replace(SCRIPT_NAME, "exec_main.mjs").replace(/eval \((.*)\)$/, "$1");
    try { error.stack = error.stack.split("\n").filter((line) => !isOwn(line)).map(keep).join("\n"); } catch {}
    return error;
  };
  const stopWith = (error) => end(() => { tidy(); fail(withoutOwnFrames(error)); });
  const suspend = () => end(() => {
    const calls = waiting("agentTool").map(({ id, agentTool, args, at }) => ({ id, tool: agentTool, args, at }));
    const wakeAt = waiting("tool").length ? 0 : Math.min(...waiting("due").map(({ due }) => due));
    const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
    const report = stringify({ calls, at: clock(), wake_at: wakeAt, printed: didPrint }, wellFormed);
    // Codex cuts long notifications and may reorder them.
    const parts = report.match(new RegExp(`[^]{1,${job.part_size}}`, "gu"));
    parts.forEach((part, index) => host.notify(`${job.mark}${journal.round}:${index}/${parts.length}:${part}.`));
    journal.round++;
    host.store(job.slot, { runtime: String(bridge), state: stringify([job, journal]) });
    fail(job.paused);
  });

  // A call that the bridge has not seen goes at once; a wait that it left open is polled.
  const bridgeIsDue = () => !resultsLeft && waiting("agentTool").some(({ reported }) => !reported || clock() >= pollAt);
  // Runs once the script's promise jobs have drained, so that calls made together travel together.
  const checkLater = (delay = 0) => host.setTimeout(() => {
    if (!replaying && !toolsInFlight && bridgeIsDue()) suspend();
  }, delay);
  const deliver = (id, outcome) => {
    const operation = pending.get(id);
    pending.delete(id);
    steps++;
    try { operation.settle(outcome); } catch (error) { stopWith(error); }
  };
  const settle = (id, result) => {
    if (ended) return;
    const outcome = stringify(result);
    journal.settled.push([id, outcome]);
    deliver(id, outcome);
    checkLater();
  };
  const startTool = ({ id, tool }, args) => {
    // In a task of its own, as the replay will deliver it.
    const done = (result) => host.setTimeout(() => { toolsInFlight--; settle(id, result); }, 0);
    toolsInFlight++;
    (async () => tool(...args))().then((value) => done({ value }), (error) => done(thrown(error)));
  };
  const startTimer = (timer) => host.setTimeout(() => {
    if (!pending.has(timer.id)) return;
    // Timers that fell due during a suspension all fire now, and must keep their order.
    const first = waiting("due").reduce((first, other) => (other.due < first.due ? other : first));
    if (first !== timer) startTimer(timer);
    settle(first.id, {});
  }, Math.max(0, timer.due - clock()));
  const register = (operation) => { operation.id = nextId++; pending.set(operation.id, operation); return operation; };
  const promised = (begin) => (...args) => new Promise((resolve, reject) => {
    begin(args, (outcome) => { try { resolve(unpack(outcome)); } catch (error) { reject(error); } });
  });
  const copy = (value) => parse(stringify([value]))[0];

  for (const [name, tool] of Object.entries(tools)) {
    tools[name] = promised((args, settle) => {
      const operation = register({ tool, settle });
      // Held back when the bridge is due, or a loop of commands would keep it waiting for ever.
      if (replaying || (!toolsInFlight && bridgeIsDue())) operation.args = args[0] === undefined ? [] : copy(args);
      else startTool(operation, args);
    });
  }
  for (const { name, description } of job.tools) {
    globalThis.ALL_TOOLS = [...ALL_TOOLS, { name, description }];
    tools[name] = promised(([args], settle) => {
      const agentTool = name.split("__")[1];
      register({ agentTool, args: copy(args), at: once(clock), step: steps, settle });
      if (!replaying) checkLater();
    });
  }
  globalThis.setTimeout = (callback, delay) => {
    if (typeof callback !== "function") return host.setTimeout(callback, delay);
    const timer = register({ due: once(clock) + Math.max(0, Number(delay) || 0), settle: () => callback() });
    if (!replaying) startTimer(timer);
    return timer.id;
  };
  globalThis.clearTimeout = (id) => { if ("due" in (pending.get(id) ?? {})) pending.delete(id); };

  // A script is a module, and V8 will compile only a function. V8 also says which `export` is a keyword.
  const compile = (code) => {
    const refusal = (code) => { try { (async () => {}).constructor(`"use strict";${code}`); } catch (error) { return error; } };
    const error = refusal(code);
    if (!error) return (0, eval)(`(async function(){"use strict";${code}\n})\n//# sourceURL=${SCRIPT_NAME}`);
    for (const { index, 0: word } of error.message.includes("'export'") ? code.matchAll(/\bexport\b(\s+default\b)?/g) : []) {
      const replaced = (text) => code.slice(0, index) + text + code.slice(index + word.length);
      if (refusal(replaced("enum"))?.message !== error.message) return compile(replaced(""));
    }
    throw String(error);
  };
  const finish = (conclude) => {
    // Codex would have carried out a call that the script left unawaited while it waited for something else.
    const owed = waiting("agentTool").some(({ agentTool, step }) => agentTool !== "wait_agent" && step < steps);
    afterwards = conclude;
    if (replaying) return;
    if (owed) suspend(); else conclude();
  };
  const run = () => compile(job.code)().then(
    () => finish(() => end(() => { tidy(); succeed(); })),
    (error) => finish(() => stopWith(error)),
  );
  const drained = () => new Promise((resolve) => host.setTimeout(resolve, 0));
  const resume = async () => {
    for (const [id, outcome] of [...journal.settled]) {
      await drained();
      if (!pending.has(id)) throw job.diverged;
      deliver(id, outcome);
    }
    await drained();
    if (ended) return;
    if (afterwards) return afterwards();
    if (unread > 0 || reply.results.some(([id]) => !pending.has(id))) throw job.diverged;
    for (const call of waiting("agentTool")) call.reported = true;
    replaying = false;
    if (reply.yield) { stopHolding(); host.yield_control(); }
    resultsLeft = reply.results.length;
    for (const held of waiting("tool")) startTool(held, held.args);
    for (const [id, result] of reply.results) {
      resultsLeft--;
      settle(id, result);
      await drained();
    }
    waiting("due").forEach(startTimer);
    pollAt = clock() + reply.linger_ms;
    checkLater();
    checkLater(reply.linger_ms + 2);
  };

  // A script that follows a suspended one in the same reply must not overtake it.
  if (!saved && job.after && host.load(job.after)) suspend();
  else (async () => { run(); if (saved) await resume(); })().catch(stopWith);
  return ending;
}
