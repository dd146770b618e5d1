// The table

function showPage(page) {
  const { shown } = view;
  const start = (view.page = page) * PAGE_ROWS;
  const rows = shown.slice(start, start + PAGE_ROWS);
  fill(
    $("rows"),
    [
      ["Time", ".faint", (row) => clock(row.time) + stamp(row.time).slice(19), "time"],
      ["Session", "", (row) => row.session],
      ["", "", tag],
      ["Status", "", (row) => row.status || ""],
      [
        "Request",
        ".wide.mono",
        (row) => (row.event ? particulars(row.text) : `${row.method} ${row.text}`),
      ],
      ["Reason", ".faint", (row) => row.reason],
      ["Out", ".number", (row) => (row.sent ? size(row.sent) : ""), "sent"],
      ["In", ".number", (row) => (row.received ? size(row.received) : ""), "received"],
    ],
    rows,
    open,
  );
  $("count").textContent =
    `${number(start + Math.min(rows.length, 1))}–${number(start + rows.length)} ` +
    `of ${number(shown.length)}`;
  $("previous").disabled = page === 0;
  $("next").disabled = start + PAGE_ROWS >= shown.length;
}

function wordsOf(row) {
  return (row.words ??= [
    row.id,
    row.session,
    row.event,
    row.method,
    row.host,
    row.text,
    row.status,
    row.reason,
  ]
    .join(" ")
    .toLowerCase());
}

function filter(changes) {
  const { span, host, order } = Object.assign(view, changes);
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [fate, session] = [$("fate").value, $("session").value];
  view.shown = view.rows.filter(
    (row) =>
      (!fate || row.fate === fate) &&
      (!session || row.session === session) &&
      (!host || row.host === host) &&
      (!span || (row.time >= span[0] && row.time < span[1])) &&
      words.every((word) => wordsOf(row).includes(word)),
  );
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
