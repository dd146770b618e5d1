// Whatever came from a log reaches the page through make(), and so only as text.
"use strict";

const COLUMNS = [
  "time",
  "event",
  "fate",
  "id",
  "session",
  "method",
  "host",
  "text",
  "status",
  "reason",
  "sent",
  "received",
  "count",
  "left",
];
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
  const [length, unit] = [
    [36e8, "h"],
    [6e7, "min"],
    [1e6, "s"],
  ].find(([least]) => us >= least) ?? [1e3, "ms"];
  return `${(us / length).toFixed(1)} ${unit}`;
}

function clock(time) {
  const isOneDay = stamp(view.first).slice(0, 10) === stamp(view.last).slice(0, 10);
  return stamp(time).slice(isOneDay ? 11 : 5, 19);
}

function tag(row) {
  if (row.event === "alert" || row.event === "admin")
    return make(`span.tag.${row.event}`, row.event);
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
  return text
    .split(/(?:^| )(\w+)=("(?:[^"\\]|\\.)*"|\S*)/)
    .map((part, i) => [between, name, value][i % 3](part));
}

// A column is [heading, classes, what to show of a row, what to sort by].
function fill(table, columns, rows, action) {
  const head = make(
    "tr",
    columns.map(([heading, classes, , key]) => {
      const cell = make(
        `th${classes.replace(/\.(mono|faint|wrapped)/g, "")}`,
        heading,
        key === view.order ? " ▾" : "",
      );
      return key
        ? styled(
            acting(cell, () => filter({ order: key })),
            { cursor: "pointer" },
          )
        : cell;
    }),
  );
  const lines = rows.map((row) =>
    acting(
      make(
        "tr",
        columns.map(([, classes, show]) => make(`td${classes}`, show(row))),
      ),
      () => action(row),
    ),
  );
  table.replaceChildren(
    ...(rows.length ? [head, ...lines] : [make("tr", make("td.faint", "None"))]),
  );
}

function fillCard(table, columns, rows, action, limit = CARD_ROWS) {
  fill(table, columns, rows.slice(0, limit), action);
  if (rows.length <= limit) return;
  const more = make("td.faint", `and ${number(rows.length - limit)} more`);
  more.colSpan = columns.length;
  table.append(
    acting(make("tr", more), () => fillCard(table, columns, rows, action, limit + PAGE_ROWS)),
  );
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
  return chunks
    .flatMap((chunk, chunkIndex) =>
      chunk.map((values, place) => {
        const row = { chunk: chunkIndex, place, words: null };
        COLUMNS.forEach((column, i) => {
          row[column] = values[i];
        });
        row.time = Math.min(row.time, 253402300799999);
        return row;
      }),
    )
    .sort((a, b) => a.time - b.time);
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
