const WIDTH = 1000, HEIGHT = 100;
const data = JSON.parse(document.getElementById("data").textContent);
const sections = [...document.querySelectorAll("section")];
const [filter, metric, all] = ["filter", "metric", "all"].map((id) => document.getElementById(id));
const x = (run) => (WIDTH * (run + 0.5)) / data.runs.length;
// A line of no length has a round cap, so it stays a dot however the chart is stretched.
const dot = (run, y) => `M${x(run)},${y}h0`;

function draw(section) {
  const plot = data.plots[sections.indexOf(section)], chart = section.querySelector("svg");
  const runs = plot.runs ?? data.runs.map((_, run) => run), half = Math.max(2, x(0));
  const line = (sign) => runs.map((run, at) => `${x(run)},${plot.ys[at] + sign * plot.margins[at]}`);
  const chosen = make("path", { class: "chosen" });
  for (const [kind, first, last] of plot.shades) {
    chart.append(make("rect", { class: kind, x: x(first) - half, width: x(last) - x(first) + 2 * half, height: HEIGHT }));
  }
  chart.append(
    make("polygon", { points: [...line(1), ...line(-1).reverse()].join(" ") }),
    make("line", { x2: WIDTH, y1: plot.zero, y2: plot.zero }),
    make("polyline", { points: line(0).join(" ") }),
    make("path", { class: "points", d: runs.map((run, at) => dot(run, plot.ys[at])).join("") }),
    chosen,
  );
  let position;
  function choose(wanted) {
    position = Math.min(Math.max(wanted, 0), runs.length - 1);
    const [label, address, formerIds] = data.runs[runs[position]], id = section.dataset.id;
    chosen.setAttribute("d", dot(runs[position], plot.ys[position]));
    const name = address ? make("a", { href: `${address}#model=${formerIds[id] ?? id}` }, label) : label;
    const values = `: ref ${plot.refs[position]}, target ${plot.targets[position]} ${plot.unit}`;
    section.querySelector("output").replaceChildren(name, values);
  }
  function point(event) {
    const box = chart.getBoundingClientRect(), place = (WIDTH * (event.clientX - box.left)) / box.width;
    const distances = runs.map((run) => Math.abs(x(run) - place));
    choose(distances.indexOf(Math.min(...distances)));
  }
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) choose(position + step);
  });
  choose(runs.length - 1);
}

// A suite can have thousands of charts, so each is drawn as it comes into view.
const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    draw(target);
  }
}, { rootMargin: "600px" });
for (const section of sections) watcher.observe(section);

const change = followAddress((state) => {
  const words = wordsOf(state.get("filter")), model = state.get("model");
  filter.value = state.get("filter") ?? "";
  metric.value = state.get("metric") ?? "";
  if (metric.selectedIndex < 0) metric.value = "";
  all.checked = state.has("all");
  const isNarrowed = Boolean(model || words.length || metric.value);
  const parts = [...document.querySelectorAll("[data-id]")];
  for (const part of parts) {
    const text = (part.querySelector("h2") ?? part).textContent.toLowerCase();
    const isModel = !model || [part.dataset.id, part.dataset.name].includes(model);
    const isMetric = !metric.value || part.dataset.metric === metric.value;
    const isWanted = all.checked || isNarrowed || !("quiet" in part.dataset);
    part.hidden = !(isWanted && isModel && isMetric && words.every((word) => text.includes(word)));
  }
  document.getElementById("narrowed").hidden = !isNarrowed;
  document.getElementById("nothing").hidden = parts.some((part) => !part.hidden);
});
filter.addEventListener("input", () => change("filter", ifAny(filter.value), true));
metric.addEventListener("change", () => change("metric", ifAny(metric.value)));
all.addEventListener("change", () => change("all", all.checked ? ["1"] : []));
document.getElementById("controls").hidden = false;
