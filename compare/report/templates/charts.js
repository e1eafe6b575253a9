const figure = (value) => String(Number(value.toPrecision(3)));
const duration = (us) => (Math.abs(us) < 1000 ? `${figure(us)} µs` : `${figure(us / 1000)} ms`);

function samplesChart([metric, unit, refs, targets, isPaired]) {
  const least = Math.min(...refs, ...targets), most = Math.max(...refs, ...targets);
  const margin = Math.max(0.1 * (most - least), 0.02 * most);
  const y = (value) => 165 - (155 * (value - least + margin)) / (most - least + 2 * margin);
  const chart = make("svg", { class: "samples", viewBox: "0 0 320 190", role: "img", "aria-label": "samples" });
  for (const value of [least - margin, (least + most) / 2, most + margin]) {
    chart.append(
      make("line", { class: "grid", x1: 52, x2: 320, y1: y(value), y2: y(value) }),
      make("text", { class: "scale", x: 46, y: y(value) }, figure(value)),
    );
  }
  const x = (at) => 52 + (268 * (at + 0.5)) / Math.max(refs.length, targets.length);
  chart.append(
    ...(isPaired ? refs : []).map((ref, at) => make("line", { class: "link", x1: x(at), x2: x(at), y1: y(ref), y2: y(targets[at]) })),
    ...refs.map((ref, at) => make("circle", { cx: x(at), cy: y(ref), r: 4, fill: "var(--panel)", stroke: "currentColor" })),
    ...targets.map((target, at) => make("rect", { x: x(at) - 3, y: y(target) - 3, width: 6, height: 6, fill: "currentColor" })),
    make("text", { x: 186, y: 182 }, `○ ref  ■ target, ${isPaired ? "pair by pair" : "not in pairs"}`),
  );
  return make("div", {}, make("h2", {}, `Samples: ${metric} (${unit})`), chart);
}

function sizesChart({ name, bands, slower }) {
  const first = bands[0][0], last = bands.at(-1)[1], ratios = bands.map((band) => band[2]);
  const low = Math.min(0.95, ...ratios), high = Math.max(1.05, ...ratios);
  const x = (size) => 58 + (254 * (size - first)) / (last - first);
  const y = (ratio) => 150 - (140 * Math.log(ratio / low)) / Math.log(high / low);
  const chart = make("svg", { class: "samples sizes", viewBox: "0 0 320 190", role: "img", "aria-label": "ratio by size" });
  if (slower) {
    const width = Math.max(2, x(slower[1]) - x(slower[0]));
    chart.append(make("rect", { class: "slower", x: x(slower[0]), y: 4, width, height: 152 }));
  }
  for (const ratio of [1, low, high].filter((each, at) => !at || Math.abs(y(each) - y(1)) > 12)) {
    const label = ratio === 1 ? "0" : `${ratio > 1 ? "+" : ""}${Math.round(100 * (ratio - 1))}%`;
    chart.append(
      make("line", { class: ratio === 1 ? "link" : "grid", x1: 52, x2: 320, y1: y(ratio), y2: y(ratio) }),
      make("text", { class: "scale", x: 46, y: y(ratio) }, label),
    );
  }
  for (const [least, most, ratio] of bands) {
    chart.append(make("circle", { cx: x((least + most) / 2), cy: y(ratio), r: 3, fill: "currentColor" }));
  }
  for (const size of [first, Math.round((first + last) / 2), last]) {
    chart.append(make("text", { x: Math.min(x(size), 304), y: 166 }, String(size)));
  }
  chart.append(make("text", { x: 186, y: 182 }, name));
  return make("div", {}, make("h2", {}, "Change in a call's time, by size"), chart);
}

function barsChart(heading, bars) {
  const most = Math.max(...bars.flatMap((each) => [each.ref, each.target]));
  const bar = (side, us) => make("div", { class: `bar ${side}`, style: `width:${(100 * us) / most}%` });
  const grid = make("div", { class: "bars" });
  for (const { label, ref, target, cause } of bars) {
    grid.append(
      make("span", {}, label),
      make("div", {}, bar("ref", ref), bar("target", target)),
      make("span", {}, `${duration(ref)} → ${duration(target)}`),
      make("span", { class: "note" }, cause),
    );
  }
  const key = (side) => [make("span", { class: `bar key ${side}` }), side];
  const legend = make("span", { class: "note" }, ...key("ref"), ...key("target"));
  return make("div", { class: "nodes" }, make("h2", {}, heading, legend), grid);
}
