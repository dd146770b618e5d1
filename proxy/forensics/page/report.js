// Whatever came from a log reaches the page through make(), and so only as text.
"use strict";

const COLUMNS = ["time", "event", "fate", "id", "session", "method", "host", "text", "status",
                 "reason", "sent", "received", "count"];
const PAGE_ROWS = 100;
const CARD_ROWS = 6;
const BARS = 96;
// Controls, and what turns the direction of the text after it.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

const $ = (id) => document.getElementById(id);
const packs = (kind) => document.querySelectorAll(`script.${kind}`);
const view = { rows: [], shown: [], page: 0, span: null, host: null, order: "time" };

// Making elements

function visible(text) {
  return String(text).replace(UNSEEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// `name` is TAG.CLASS.CLASS. A child that is not an element is text.
function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(2)) {
    if (child !== null && child !== undefined) {
      element.append(child instanceof Node ? child : visible(child));
    }
  }
  return element;
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

function acting(element, action) {
  element.tabIndex = 0;
  element.onclick = action;
  element.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), action());
  return element;
}

const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const stamp = (time) => new Date(time).toISOString().replace("T", " ").slice(0, -1);
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);
const greatest = (rows, key) => rows.reduce((most, row) => Math.max(most, row[key]), 1);

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${bytes} B`;
}

function duration(us) {
  const [length, unit] = [[36e8, "h"], [6e7, "min"], [1e6, "s"]].find(([least]) => us >= least) ?? [1e3, "ms"];
  return `${(us / length).toFixed(1)} ${unit}`;
}

function clock(time) {
  const isOneDay = stamp(view.first).slice(0, 10) === stamp(view.last).slice(0, 10);
  return stamp(time).slice(isOneDay ? 11 : 5, 19);
}

function tag(row) {
  if (row.event === "alert" || row.event === "admin") return make(`span.tag.${row.event}`, row.event);
  return make(`span.tag.${row.fate}`, row.event || row.fate);
}

function gauge(tone, share) {
  return make(`span.gauge.${tone}`, styled(make("span"), { width: `${100 * share}%` }));
}

// An event's text is NAME=VALUE pairs, of which a value may be quoted.
function particulars(text) {
  const between = (part) => `${part} `;
  const name = (part) => make("span.faint", `${part}:\u00a0`);
  const value = (part) => `${part.replace(/^"(.*)"$/, "$1")}\u2002 `;
  return text.split(/(?:^| )(\w+)=("(?:[^"\\]|\\.)*"|\S*)/)
    .map((part, i) => [between, name, value][i % 3](part));
}

// A column is [heading, classes, what to show of a row, what to sort by].
function fill(table, columns, rows, action) {
  const head = make("tr", columns.map(([heading, classes, , key]) => {
    const cell = make(`th${classes.replace(/\.(mono|faint|wrapped)/g, "")}`, heading, key === view.order ? " ▾" : "");
    return key ? styled(acting(cell, () => filter({ order: key })), { cursor: "pointer" }) : cell;
  }));
  const lines = rows.map((row) => acting(
    make("tr", columns.map(([, classes, show]) => make(`td${classes}`, show(row)))), () => action(row)));
  table.replaceChildren(...(rows.length ? [head, ...lines] : [make("tr", make("td.faint", "None"))]));
}

function fillCard(table, columns, rows, action, limit = CARD_ROWS) {
  fill(table, columns, rows.slice(0, limit), action);
  if (rows.length <= limit) return;
  const more = make("td.faint", `and ${number(rows.length - limit)} more`);
  more.colSpan = columns.length;
  table.append(acting(make("tr", more), () => fillCard(table, columns, rows, action, limit + PAGE_ROWS)));
}

// Reading the data

async function unpack(script) {
  if (!script.textContent) return null;
  const binary = atob(script.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return JSON.parse(`[${await new Response(stream).text()}]`);
}

async function readRows() {
  const chunks = await Promise.all([...packs("rows")].map(unpack));
  return chunks.flatMap((chunk, chunkIndex) => chunk.map((values, place) => {
    const row = { chunk: chunkIndex, place, words: null };
    COLUMNS.forEach((column, i) => { row[column] = values[i]; });
    row.time = Math.min(row.time, 253402300799999);
    return row;
  })).sort((a, b) => a.time - b.time);
}

function tally(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, { ...row, total: 0, refused: 0, sent: 0, received: 0 });
    const group = groups.get(key);
    group.total += row.count || 1;
    group.refused += row.fate === "refused";
    group.sent += row.sent;
    group.received += row.received;
  }
  return [...groups.values()];
}

// What a responder asks first

function showChain(facts) {
  const total = (key) => facts.logs.reduce((n, log) => n + log[key], 0);
  const holds = total("problem_count") === 0;
  const isExport = facts.logs.every((log) => "exported_session" in log);
  const remarks = [
    facts.key_was_given ? "by the given key" : "by its own key",
    total("unsigned_records") > 0 && `${counted(total("unsigned_records"), "record")} not signed yet`,
    facts.logs.some((log) => !log.closed) && "not closed",
    !isExport && facts.logs.some((log) => log.first_seq > 1) && "its start was pruned",
    total("pruned_blobs") > 0 && "some bodies were pruned",
  ];
  const subject = isExport ? "The signed export" : "The chain";
  $("chain").className = holds ? "passed" : "refused";
  $("chain").append(
    make("b", holds ? `✓ ${subject} verifies` : `✕ ${subject} does not verify`),
    [counted(total("records"), "record"),
     ...(holds ? remarks : [counted(total("problem_count"), "problem")])].filter(Boolean).join(" · "));
  $("problems").hidden = holds;
  $("problems").append(...facts.logs.flatMap((log) => log.problems).slice(0, 20).map(
    ({ file, line, problem }) => make("li", make("span.mono", file, line ? `:${line}` : ""), " ", problem)));
  $("colophon").append(`Made by postern ${facts.version} at ${facts.made.slice(0, 19)}Z. Times are UTC. `
    + "This page is not signed; the log that it was made from is the evidence.");
}

function showHeading(facts, rows) {
  const sessions = [...new Set(rows.map((row) => row.session))].filter(Boolean).sort();
  const title = visible(sessions.length === 1 ? `Session ${sessions[0]}` : counted(sessions.length, "session"));
  $("title").textContent = title;
  document.title = `${title} · postern report`;
  const period = rows.length ? `${stamp(view.first).slice(0, 19)} to ${clock(view.last)} UTC` : "Nothing matches";
  $("period").textContent = visible(facts.scope ? `${period} · only ${facts.scope}` : period);
  for (const name of sessions) $("session").append(Object.assign(make("option", name), { value: name }));
  $("session").hidden = sessions.length < 2;
}

function showFigures(rows, exchanges, hosts) {
  const refused = rows.filter((row) => row.fate === "refused").length;
  const alerts = rows.filter((row) => row.event === "alert").length;
  $("figures").append(...[
    ["Exchanges", number(exchanges.length)], ["Hosts reached", number(hosts.length)],
    ["Bytes out", size(sum(exchanges, "sent"))], ["Bytes in", size(sum(exchanges, "received"))],
    ["Refused", number(refused), refused], ["Alerts", number(alerts), alerts],
  ].map(([label, value, isBad]) => make(isBad ? "div.refused" : "div", label, make("b", value))));
}

function showTimeline(rows, exchanges) {
  const step = Math.max(1, Math.ceil((view.last - view.first + 1) / BARS));
  const bars = Array.from({ length: BARS }, (_, i) => (
    { from: view.first + i * step, total: 0, passed: 0, refused: 0, sent: 0, pins: new Set() }));
  for (const row of rows) {
    const bar = bars[Math.floor((row.time - view.first) / step)];
    if (row.event === "alert" || row.event === "admin") bar.pins.add(row.event);
    if (row.event && row.fate !== "refused") continue;
    bar[row.fate === "refused" ? "refused" : "passed"]++;
    bar.total++;
    bar.sent += row.sent;
  }
  const [most, mostSent] = [greatest(bars, "total"), greatest(bars, "sent")];
  const piece = (tone, value, whole, least) => value > 0
    ? styled(make(`span.bar.${tone}`), { height: `${100 * value / whole}%`, minHeight: least }) : null;
  $("timeline").append(...bars.map((bar) => Object.assign(
    make("button",
         make("span.pins", [...bar.pins].map((kind) => make(`span.pin.${kind}`))),
         make("span.above", piece("refused", bar.refused, most, "3px"), piece("passed", bar.passed, most, "2px")),
         make("span", piece("upload", bar.sent, mostSent, "1px"))),
    { title: `${clock(bar.from)}: ${number(bar.passed)} passed, ${number(bar.refused)} refused, ${size(bar.sent)} out`,
      onclick: () => jump({ span: [bar.from, bar.from + step] }) })));
  $("scale").append(...(exchanges.length ? [`a bar is ${duration(step * 1000)}; the tallest has `
    + `${counted(most, "request")}, the deepest ${size(mostSent)} out`] : []));
  $("axis").append(...[0, 1, 2, 3, 4].map((i) => make("span", clock(view.first + i * step * BARS / 4))));
}

function showCards(rows, exchanges, hosts) {
  fillCard($("acts"), [
    ["Time", ".faint", (row) => clock(row.time)], ["", "", tag], ["Session", "", (row) => row.session || "all"],
    ["What", ".wide.wrapped", (row) => particulars(row.text)],
  ], [["alert"], ["admin"], ["reload", "recovery", "prune"]].flatMap(
    (events) => rows.filter((row) => events.includes(row.event))), open);

  const refusals = tally(rows.filter((row) => row.fate === "refused" || row.event === "suppressed"),
                         (row) => `${row.host} ${row.reason} ${row.event}`);
  fillCard($("refusals"), [
    ["First", ".faint", (row) => clock(row.time)],
    ["Host", ".wide.mono", (row) => row.host || row.event || "(unreadable)"],
    ["Reason", "", (row) => make("span.tag.refused", row.reason || "only counted")],
    ["Times", ".number", (row) => number(row.total)],
  ], refusals.sort((a, b) => b.total - a.total),
  (row) => (row.host ? jump({ host: row.host }, "refused") : open(row)));

  const [mostOut, mostIn] = [greatest(hosts, "sent"), greatest(hosts, "received")];
  fillCard($("hosts"), [
    ["Host", ".wide.mono", (row) => row.host], ["Requests", ".number", (row) => number(row.total)],
    ["Out", ".number", (row) => size(row.sent)], ["", "", (row) => gauge("upload", row.sent / mostOut)],
    ["In", ".number", (row) => size(row.received)], ["", "", (row) => gauge("passed", row.received / mostIn)],
  ], hosts.sort((a, b) => b.sent - a.sent), (row) => jump({ host: row.host }));

  const uploads = exchanges.filter((row) => row.sent > 0).sort((a, b) => b.sent - a.sent);
  fillCard($("uploads"), [
    ["Time", ".faint", (row) => clock(row.time)], ["Request", ".wide.mono", (row) => `${row.method} ${row.text}`],
    ["Out", ".number", (row) => size(row.sent)], ["", "", (row) => gauge("upload", row.sent / uploads[0].sent)],
  ], uploads, open);
}

// The table

function showPage(page) {
  const { shown } = view;
  const start = (view.page = page) * PAGE_ROWS;
  const rows = shown.slice(start, start + PAGE_ROWS);
  fill($("rows"), [
    ["Time", ".faint", (row) => clock(row.time) + stamp(row.time).slice(19), "time"],
    ["Session", "", (row) => row.session], ["", "", tag], ["Status", "", (row) => row.status || ""],
    ["Request", ".wide.mono", (row) => (row.event ? particulars(row.text) : `${row.method} ${row.text}`)],
    ["Reason", ".faint", (row) => row.reason],
    ["Out", ".number", (row) => (row.sent ? size(row.sent) : ""), "sent"],
    ["In", ".number", (row) => (row.received ? size(row.received) : ""), "received"],
  ], rows, open);
  $("count").textContent = `${number(start + Math.min(rows.length, 1))}–${number(start + rows.length)} of ${number(shown.length)}`;
  $("previous").disabled = page === 0;
  $("next").disabled = start + PAGE_ROWS >= shown.length;
}

function wordsOf(row) {
  return row.words ??= [row.id, row.session, row.event, row.method, row.host, row.text, row.status, row.reason]
    .join(" ").toLowerCase();
}

function filter(changes) {
  const { span, host, order } = Object.assign(view, changes);
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [fate, session] = [$("fate").value, $("session").value];
  view.shown = view.rows.filter((row) => (!fate || row.fate === fate) && (!session || row.session === session)
    && (!host || row.host === host) && (!span || (row.time >= span[0] && row.time < span[1]))
    && words.every((word) => wordsOf(row).includes(word)));
  if (order !== "time") view.shown.sort((a, b) => b[order] - a[order]);
  $("span").hidden = !span && !host;
  $("span").textContent = `${span ? `${clock(span[0])} to ${clock(span[1])}` : visible(host)} ✕`;
  showPage(0);
}

function jump(changes, fate = "") {
  $("search").value = "";
  $("fate").value = fate;
  filter({ span: null, host: null, ...changes });
  $("all").scrollIntoView();
}

// One exchange

function terms(pairs) {
  return make("dl.mono", pairs.filter(([, value]) => value !== undefined && value !== "")
    .map(([name, ...value]) => [make("dt", name), make("dd", value)]));
}

const listOf = (value) => (Array.isArray(value) ? value : []);
const phrase = (...parts) => parts.filter(Boolean).join(", ");

function fields(pairs, remarkOn = () => null) {
  return listOf(pairs).map(listOf).map(([name, value, hidden]) => [
    name, hidden ? make("span.faint", `redacted: ${hidden.size} bytes, fingerprint ${hidden.fingerprint}`) : value || " ",
    remarkOn(name) && make("span.tag.unenforced", remarkOn(name))]);
}

// Numbers and repeated keys stay as they were sent, which JSON.stringify() would not leave them.
function indented(text) {
  try { JSON.parse(text); } catch { return text; }
  let depth = 0;
  const newline = (change) => `\n${"  ".repeat(Math.min(32, depth += change))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    return { ",": `,${newline(0)}`, ":": ": " }[token] ?? token.trim();
  });
}

function preview(body) {
  const text = body.hex?.replace(/(..)/g, "$1 ").replace(/(.{48})/g, "$1\n")
    ?? indented(body.text.replaceAll("\r\n", "\n")).replace(/^data: ?(.+)$/gm, (_, data) => `data: ${indented(data)}`);
  return [text ? make("pre", text) : null, body.hex ? make("p.note", "It is not text; this is its start.") : null,
          body.note ? make("p.note", body.note) : null];
}

function side(title, headers, measures, body) {
  if (!headers.length && !measures?.size) return [];
  const summary = measures?.size ? [["body", phrase(size(measures.size), measures.sha256 && `sha256 ${measures.sha256}`)]] : [];
  return [make("h3", title), terms([...headers, ...summary]), ...(body ? preview(body) : [])];
}

function exchangeDetail([request, response], bodies) {
  const [sent, received, notes = [], notesLeftOut] = bodies ?? [];
  const { upstream = {}, timings = {} } = response;
  const stripped = (name) => (listOf(request.stripped).includes(name) ? "stripped" : null);
  return [
    terms([
      ["id", request.id], ["time", phrase(request.time, request.node)],
      ["session", phrase(request.session, request.session_id)], ["client", phrase(request.client, request.protocol)],
      ["decision", phrase(request.decision, request.reason, request.enforced === false && "not enforced", request.detail)],
      ["rule", request.rule], ["approval", request.approval], ["secret", request.credential],
      ["tools", phrase(...listOf(response.tools ?? request.tools))], ["status", response.status ?? request.status],
      ["outcome", phrase(response.outcome, response.reason, response.detail)],
      ["upstream", phrase(upstream.address, upstream.protocol, upstream.tls_version)],
      ["timings", phrase(...Object.entries(timings).map(([name, time]) => `${name} ${duration(time)}`))]]),
    side("Request", [...fields(request.headers, stripped), ...fields(request.added, () => "set by postern")],
         request.body ?? response.request_body, sent),
    side("Response", [...fields(response.headers), ...fields(response.trailers, () => "trailer")], response.body, received),
    notes.length ? make("h3", "Along the way") : null,
    notes.map(([note, body]) => make("div", make("p.faint.mono", phrase(note.time, note.from ? `from the ${note.from}` : note.event)),
                                     terms(fields(note.headers ?? note.request_trailers)), preview(body))),
    notesLeftOut ? make("p.note", `${counted(notesLeftOut, "more record")} did not fit.`) : null,
  ];
}

function eventDetail([record]) {
  return terms(Object.entries(record).map(([name, value]) => (
    [name, typeof value === "object" ? make("pre", JSON.stringify(value, null, 2)) : value])));
}

async function open(row) {
  const [records, bodies] = await Promise.all(["records", "bodies"].map(
    async (kind) => (await unpack(packs(kind)[row.chunk]))?.[row.place]));
  const isShort = !records || (!bodies && !row.event);
  $("contents").replaceChildren(make("div", tag(row),
    make("h2", row.event || `${row.method} ${records?.[0].url ?? row.text}`),
    isShort ? make("p.note", "Not all of this fitted in the report.") : null,
    records ? (row.event ? eventDetail(records) : exchangeDetail(records, bodies)) : null,
    row.id ? make("p.faint.mono", `postern audit show ${row.id}`) : null));
  if (!$("detail").open) $("detail").showModal();
}

async function main() {
  const [[facts], rows] = await Promise.all([unpack(packs("facts")[0]), readRows()]);
  Object.assign(view, { rows, first: rows[0]?.time ?? 0, last: rows.at(-1)?.time ?? 0 });
  const exchanges = rows.filter((row) => !row.event);
  const hosts = tally(exchanges.filter((row) => row.sent > 0), (row) => row.host);
  showChain(facts);
  showHeading(facts, rows);
  showFigures(rows, exchanges, hosts);
  showTimeline(rows, exchanges);
  showCards(rows, exchanges, hosts);
  for (const id of ["search", "fate", "session"]) $(id).oninput = () => filter();
  $("span").onclick = () => filter({ span: null, host: null });
  $("previous").onclick = () => showPage(view.page - 1);
  $("next").onclick = () => showPage(view.page + 1);
  $("close").onclick = () => $("detail").close();
  $("detail").onclick = (event) => event.target === $("detail") && $("detail").close();
  filter();
}

main().catch((error) => { $("title").textContent = `This report cannot be read: ${error.message}`; });
