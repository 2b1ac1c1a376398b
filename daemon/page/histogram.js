// The histogram of a sample, and its statistics.

const MAX_BINS = 64;
const MIN_BINS = 16;

// Each bin has its `count`, and a `label` for what it takes. Integers get bins of integer width, or
// some would take one value more than their neighbours.
function binsOf(values) {
  const { finite, low, high } = values;
  if (finite.length === 0) return [];
  if (low === high) return [{ count: finite.length, label: labelOf(values, low) }];
  let length = Math.min(MAX_BINS, Math.max(MIN_BINS, Math.ceil(Math.sqrt(finite.length))));
  let binOf = (number) => Math.floor(fractionOf(number, low, high) * length);
  let startOfBin = (bin) => low * (1 - bin / length) + high * (bin / length);
  let prefix = "from ";
  if (values.isInteger) {
    const width = Math.ceil((high - low + 1) / MAX_BINS);
    length = Math.ceil((high - low + 1) / width);
    binOf = (number) => Math.floor((number - low) / width);
    startOfBin = (bin) => low + bin * width;
    if (width === 1) prefix = "";
  }
  const bins = Array.from({ length }, (_, bin) => ({
    count: 0,
    label: prefix + labelOf(values, startOfBin(bin)),
  }));
  for (const number of finite) bins[Math.min(length - 1, binOf(number))].count++;
  return bins;
}

function drawHistogram(values) {
  const bins = binsOf(values);
  const tallest = bins.reduce((best, bin) => (bin.count > best.count ? bin : best), bins[0]);
  const bars = bins.map(({ count, label }, at) => {
    const height = count === 0 ? 0 : Math.max(0.6, (100 * count) / tallest.count); // rare ones show
    const title = svg("title", {}, `${label}: ${countText(count, "value")}`);
    return svg("rect", { x: at + 0.06, y: 100 - height, width: 0.88, height }, title);
  });
  const margin = bins.length === 1 ? MIN_BINS / 2 : 0;
  const chart = byId("histogram");
  chart.setAttribute("viewBox", `${-margin} 0 ${Math.max(1, bins.length) + 2 * margin} 100`);
  chart.setAttribute("aria-label",
    tallest ? `Histogram. Its tallest bar is: ${tallest.label}` : "No value is finite.");
  chart.replaceChildren(...bars);

  let ends;
  if (bins.length === 0) ends = ["No value is finite."];
  else if (bins.length === 1) ends = ["", tallest.label, ""];
  else ends = [labelOf(values, values.low), labelOf(values, values.high)];
  byId("axis").replaceChildren(...ends.map((text) => html("span", {}, text)));
  byId("statistics").replaceChildren(...statisticsOf(values).map(([name, text]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, text))));
}
