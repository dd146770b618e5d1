// What a responder asks first

function showChain(facts) {
  const total = (key) => facts.logs.reduce((n, log) => n + log[key], 0);
  const holds = total("problem_count") === 0;
  const isExport = facts.logs.every((log) => "exported_session" in log);
  const remarks = [
    facts.key_was_given ? "by the given key" : "by its own key",
    total("unsigned_records") > 0 &&
      `${counted(total("unsigned_records"), "record")} not signed yet`,
    facts.logs.some((log) => !log.closed) && "not closed",
    !isExport && facts.logs.some((log) => log.first_seq > 1) && "its start was pruned",
    total("pruned_blobs") > 0 && "some bodies were pruned",
  ];
  const subject = isExport ? "The signed export" : "The chain";
  $("chain").className = holds ? "passed" : "refused";
  $("chain").append(
    make("b", holds ? `✓ ${subject} verifies` : `✕ ${subject} does not verify`),
    [
      counted(total("records"), "record"),
      ...(holds ? remarks : [counted(total("problem_count"), "problem")]),
    ]
      .filter(Boolean)
      .join(" · "),
  );
  $("problems").hidden = holds;
  $("problems").append(
    ...facts.logs
      .flatMap((log) => log.problems)
      .slice(0, 20)
      .map(({ file, line, problem }) =>
        make("li", make("span.mono", file, line ? `:${line}` : ""), " ", problem),
      ),
  );
  $("colophon").append(
    `Made by postern ${facts.version} at ${facts.made.slice(0, 19)}Z. Times are UTC. ` +
      "This page is not signed; the log that it was made from is the evidence.",
  );
}

function showHeading(facts, rows) {
  const sessions = [...new Set(rows.map((row) => row.session))].filter(Boolean).sort();
  const title = visible(
    sessions.length === 1 ? `Session ${sessions[0]}` : counted(sessions.length, "session"),
  );
  $("title").textContent = title;
  document.title = `${title} · postern report`;
  const period = rows.length
    ? `${stamp(view.first).slice(0, 19)} to ${clock(view.last)} UTC`
    : "Nothing matches";
  $("period").textContent = visible(facts.scope ? `${period} · only ${facts.scope}` : period);
  for (const name of sessions)
    $("session").append(Object.assign(make("option", name), { value: name }));
  $("session").hidden = sessions.length < 2;
}

function showFigures(rows, exchanges, hosts) {
  const refused = rows.filter((row) => row.fate === "refused").length;
  const alerts = rows.filter((row) => row.event === "alert").length;
  $("figures").append(
    ...[
      ["Exchanges", number(exchanges.length)],
      ["Hosts reached", number(hosts.length)],
      ["Bytes out", size(sum(exchanges, "sent"))],
      ["Bytes in", size(sum(exchanges, "received"))],
      ["Refused", number(refused), refused],
      ["Alerts", number(alerts), alerts],
    ].map(([label, value, isBad]) => make(isBad ? "div.refused" : "div", label, make("b", value))),
  );
}

function showTimeline(rows, exchanges) {
  const step = Math.max(1, Math.ceil((view.last - view.first + 1) / BARS));
  const bars = Array.from({ length: BARS }, (_, i) => ({
    from: view.first + i * step,
    total: 0,
    passed: 0,
    refused: 0,
    sent: 0,
    pins: new Set(),
  }));
  for (const row of rows) {
    const bar = bars[Math.floor((row.time - view.first) / step)];
    if (row.event === "alert" || row.event === "admin") bar.pins.add(row.event);
    if (row.event && row.fate !== "refused") continue;
    bar[row.fate === "refused" ? "refused" : "passed"]++;
    bar.total++;
    bar.sent += row.sent;
  }
  const [most, mostSent] = [greatest(bars, "total"), greatest(bars, "sent")];
  const piece = (tone, value, whole, least) =>
    value > 0
      ? styled(make(`span.bar.${tone}`), { height: `${(100 * value) / whole}%`, minHeight: least })
      : null;
  $("timeline").append(
    ...bars.map((bar) =>
      Object.assign(
        make(
          "button",
          make(
            "span.pins",
            [...bar.pins].map((kind) => make(`span.pin.${kind}`)),
          ),
          make(
            "span.above",
            piece("refused", bar.refused, most, "3px"),
            piece("passed", bar.passed, most, "2px"),
          ),
          make("span", piece("upload", bar.sent, mostSent, "1px")),
        ),
        {
          title:
            `${clock(bar.from)}: ${number(bar.passed)} passed, ` +
            `${number(bar.refused)} refused, ${size(bar.sent)} out`,
          onclick: () => jump({ span: [bar.from, bar.from + step] }),
        },
      ),
    ),
  );
  $("scale").append(
    ...(exchanges.length
      ? [
          `a bar is ${duration(step * 1000)}; the tallest has ` +
            `${counted(most, "request")}, the deepest ${size(mostSent)} out`,
        ]
      : []),
  );
  $("axis").append(
    ...[0, 1, 2, 3, 4].map((i) => make("span", clock(view.first + (i * step * BARS) / 4))),
  );
}

function showCards(rows, exchanges, hosts) {
  fillCard(
    $("acts"),
    [
      ["Time", ".faint", (row) => clock(row.time)],
      ["", "", tag],
      ["Session", "", (row) => row.session || "all"],
      ["What", ".wide.wrapped", (row) => particulars(row.text)],
    ],
    [["alert"], ["admin"], ["reload", "recovery", "prune"]].flatMap((events) =>
      rows.filter((row) => events.includes(row.event)),
    ),
    open,
  );

  const refusals = tally(
    rows.filter((row) => row.fate === "refused" || row.event === "suppressed"),
    (row) => `${row.host} ${row.reason} ${row.event}`,
  );
  fillCard(
    $("refusals"),
    [
      ["First", ".faint", (row) => clock(row.time)],
      ["Host", ".wide.mono", (row) => row.host || row.event || "(unreadable)"],
      ["Reason", "", (row) => make("span.tag.refused", row.reason || "only counted")],
      ["Times", ".number", (row) => number(row.total)],
    ],
    refusals.sort((a, b) => b.total - a.total),
    (row) => (row.host ? jump({ host: row.host }, "refused") : open(row)),
  );

  const [mostOut, mostIn] = [greatest(hosts, "sent"), greatest(hosts, "received")];
  fillCard(
    $("hosts"),
    [
      ["Host", ".wide.mono", (row) => row.host],
      ["Requests", ".number", (row) => number(row.total)],
      ["Out", ".number", (row) => size(row.sent)],
      ["", "", (row) => gauge("upload", row.sent / mostOut)],
      ["In", ".number", (row) => size(row.received)],
      ["", "", (row) => gauge("passed", row.received / mostIn)],
    ],
    hosts.sort((a, b) => b.sent - a.sent),
    (row) => jump({ host: row.host }),
  );

  const uploads = exchanges.filter((row) => row.sent > 0).sort((a, b) => b.sent - a.sent);
  fillCard(
    $("uploads"),
    [
      ["Time", ".faint", (row) => clock(row.time)],
      ["Request", ".wide.mono", (row) => `${row.method} ${row.text}`],
      ["Out", ".number", (row) => size(row.sent)],
      ["", "", (row) => gauge("upload", row.sent / uploads[0].sent)],
    ],
    uploads,
    open,
  );
}
