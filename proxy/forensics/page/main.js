// Reads the data, and sets the page going.

async function main() {
  const [[facts], rows] = await Promise.all([unpack(packs("facts")[0]), readRows()]);
  Object.assign(view, { rows, first: rows[0]?.time ?? 0, last: rows.at(-1)?.time ?? 0 });
  const exchanges = rows.filter((row) => !row.event);
  const hosts = tally(
    exchanges.filter((row) => row.left),
    (row) => row.host,
  );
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

main().catch((error) => {
  $("title").textContent = `This report cannot be read: ${error.message}`;
});
