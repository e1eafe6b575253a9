const BARS = 8;
const data = JSON.parse(document.getElementById("data").textContent);
const body = document.getElementById("models");
const models = [...body.rows].map((row, rank) => ({ row, rank, ...data.models[rank] }));
const filter = document.getElementById("filter");
const verdict = document.getElementById("verdict");
const sorters = [...document.querySelectorAll("#table > thead button")];
const firstRed = ["regressed", "failed"].includes(models[0]?.row.dataset.kind) ? [models[0].id] : [];
let order = "", openIds = [];

// A node is stored as its two times, and the places of its words in `data.words`.
function nodeOf([ref, target, ...places]) {
  const [label, cause, outcome, change, share, refKernel, targetKernel] = places.map((at) => data.words[at]);
  const text = [label, cause, refKernel, targetKernel].join(" ").toLowerCase();
  return { ref, target, label, cause, outcome, change, share, refKernel, targetKernel, text };
}

function largestChanges(nodes) {
  const added = (node) => node.target - node.ref;
  const ranked = [...nodes].sort((a, b) => Math.abs(added(b)) - Math.abs(added(a)));
  const rest = ranked.slice(BARS), sum = (side) => rest.reduce((total, node) => total + node[side], 0);
  const others = { label: `the other ${rest.length}`, ref: sum("ref"), target: sum("target"), cause: "" };
  return [...ranked.slice(0, BARS).sort((a, b) => added(b) - added(a)), ...(rest.length ? [others] : [])];
}

// `rows` hold a name, and then a cell for each other label. The first `figures` cells are numbers.
function tableOf(labels, figures, rows, name) {
  const kind = (column) => (column && column <= figures ? "figure" : "words");
  const head = make("tr", {}, ...labels.map((label, column) => make("th", { class: kind(column) }, label)));
  const cell = (words, column) => {
    const classes = `${kind(column)} ${labels[column] === "verdict" ? words : ""}`;
    return column ? make("td", { class: classes, "data-label": labels[column] }, words) : make("th", {}, words);
  };
  const table = make("table", {}, make("thead", {}, head), make("tbody", {}, ...rows.map((row) => make("tr", {}, ...row.map(cell)))));
  return make("div", { class: `wide ${name}`, tabindex: 0, role: "region", "aria-label": name }, table);
}

function nodeDiff(nodes, count, totals, phase, words) {
  const found = nodes.filter((node) => words.some((word) => node.text.includes(word)));
  const labels = ["node", "ref", "target", "change (95% interval)", "share", "verdict", "cause", "ref kernel", "target kernel"];
  const rows = (found.length ? found : nodes).map((node) => [
    ...[node.label, duration(node.ref), duration(node.target), node.change, node.share],
    ...[node.outcome, node.cause, node.refKernel, node.targetKernel],
  ]);
  let summary = nodes.length < count ? `${nodes.length} of ${count} rows; its files have all` : `all ${count} rows`;
  if (found.length) summary = `the ${found.length} of ${count} rows that fit the filter`;
  const sums = totals.filter(([, own]) => own.length && !found.length).map(([label, own]) => {
    const cells = own.map(([name, ref, target, share]) => [data.words[name], duration(ref), duration(target), share]);
    return tableOf([label, "ref", "target", "share"], 3, cells, "totals");
  });
  const parts = [make("summary", {}, `Node diff${phase}: ${summary}`), ...sums, tableOf(labels, 4, rows, "diff")];
  return make("details", found.length ? { open: "" } : {}, ...parts);
}

function detailsOf(model, words) {
  const charts = make("div", { class: "charts" }), tables = [];
  charts.append(...model.samples.filter(([, , refs]) => refs.length).map(samplesChart));
  if (model.sizes) charts.append(sizesChart(model.sizes));
  for (const [name, count, stored, totals] of model.nodes) {
    const nodes = stored.map(nodeOf), phase = name && `, in ${name}`;
    charts.append(barsChart(`Where the time went${phase}`, largestChanges(nodes)));
    tables.push(nodeDiff(nodes, count, totals, phase, words));
  }
  const functions = model.functions.map(([label, ref, target, cause]) => ({ label, ref, target, cause }));
  if (functions.length) charts.append(barsChart("CPU time by native function", functions));
  const facts = make("ul", {}, ...model.facts.map((fact) => make("li", {}, fact)));
  if (model.step) facts.append(make("li", {}, `${model.step[0]} `, make("code", {}, model.step[1])));
  const links = [["this model", `#${model.row.id}`], ...model.files];
  const files = links.flatMap(([label, href], at) => [at ? ", " : "links: ", make("a", { href }, label)]);
  facts.append(make("li", {}, ...files));
  return make("tr", { class: "details" }, make("td", { colspan: model.row.cells.length }, facts, charts, ...tables));
}

function fits(model, words) {
  if (!words.length) return true;
  const nodes = () => model.nodes.flatMap(([, , stored]) => stored.map((each) => nodeOf(each).text));
  model.text ??= [model.row.cells[0].textContent.toLowerCase(), ...nodes()].join("\n");
  return words.every((word) => model.text.includes(word));
}

// `by` is a heading's key, with a dash before it for the largest first.
function sort(by) {
  const sorter = sorters.find((each) => each.dataset.key === by.replace(/^-/, "")), heading = sorter?.closest("th");
  const sign = by.startsWith("-") ? -1 : 1, names = new Intl.Collator(undefined, { numeric: true });
  for (const each of sorters) {
    each.closest("th").removeAttribute("aria-sort");
    each.classList.toggle("sorting", each === sorter);
  }
  heading?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const isName = heading?.cellIndex === 0;
  const keyed = models.map((model) => {
    const cell = model.row.cells[heading?.cellIndex];
    return [isName ? cell.textContent : parseFloat(cell?.dataset.v === undefined ? model.rank : cell.dataset[sorter.dataset.by ?? "v"]), model];
  });
  // A model without the figure goes last, whichever the direction.
  keyed.sort(([a], [b]) => (isName ? sign * names.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b)));
  body.replaceChildren(...keyed.flatMap(([, model]) => [model.row, model.details ?? []].flat()));
}

// An address may name a model by its id, or by its name.
function idsOf(name) {
  const found = models.find((each) => each.id === name) ?? models.find((each) => each.row.cells[0].textContent === name);
  return found ? [found.id] : [];
}

function show(state, hasArrived) {
  const words = wordsOf(state.get("filter"));
  openIds = state.has("model") ? state.getAll("model").flatMap(idsOf) : firstRed;
  filter.value = state.get("filter") ?? "";
  verdict.value = state.get("verdict") ?? "";
  if (verdict.selectedIndex < 0) verdict.value = "";
  if (order !== (state.get("sort") ?? "")) sort((order = state.get("sort") ?? ""));
  for (const model of models) {
    model.row.hidden = !(fits(model, words) && [model.row.dataset.kind, ""].includes(verdict.value));
    const wanted = openIds.includes(model.id) && !model.row.hidden ? words.join(" ") : undefined;
    if (wanted === model.drawnFor) continue;
    model.drawnFor = wanted;
    model.details?.remove();
    model.details = wanted === undefined ? null : detailsOf(model, words);
    if (model.details) model.row.after(model.details);
    model.row.querySelector("a").setAttribute("aria-expanded", Boolean(model.details));
  }
  const shown = models.filter((model) => !model.row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${models.length} models`;
  if (hasArrived && state.get("model")) document.getElementById(`model=${openIds.at(-1)}`)?.scrollIntoView();
}

const change = followAddress(show);

function toggle(event) {
  const model = models.find((each) => each.row.cells[0].contains(event.target));
  const isPress = event.type === "click" || event.key === " ";
  if (!model || !isPress || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The model that was opened last comes last, since the address scrolls to that one.
  const others = openIds.filter((id) => models.some((each) => each.id === id && each !== model && each.details));
  const open = model.details ? others : [...others, model.id];
  change("model", open.length ? open : [""]);
}

body.addEventListener("click", toggle);
body.addEventListener("keydown", toggle);
for (const sorter of sorters) {
  const key = sorter.dataset.key, first = sorter.closest("th").classList.contains("words") ? key : `-${key}`;
  const other = first === key ? `-${key}` : key;
  sorter.addEventListener("click", () => change("sort", [order === first ? other : first]));
}
filter.addEventListener("input", () => change("filter", ifAny(filter.value), true));
verdict.addEventListener("change", () => change("verdict", ifAny(verdict.value)));
document.getElementById("controls").hidden = false;
