// The heat map of a corner, and the reading of its cells by pointer and keyboard.

const MAX_LABELLED_SIDE = 8;
const MAX_LABEL_LENGTH = 9;

// `strength` gives -1 to 1. Values of both signs diverge from 0, and others rise from the least.
function colourScaleOf(values) {
  const { low, high } = values;
  const ramp = (kind) => html("span", { class: `ramp ${kind}` });
  if (values.finite.length === 0) return { legend: [] };
  if (low === high)
    return { strength: () => (low === 0 ? 0.1 : 0.5), legend: [`all ${labelOf(values, low)}`] };
  const origin = Number(values.origin);
  if (origin + low < 0 && origin + high > 0) {
    const reach = Math.max(-(origin + low), origin + high);
    const end = values.isInteger && reach < 1e6 ? String(reach) : roundedText(reach);
    return {
      strength: (number) => (origin + number) / reach,
      legend: [`-${end}`, ramp("diverging"), end],
    };
  }
  return {
    strength: (number) => fractionOf(number, low, high),
    legend: [labelOf(values, low), ramp("rising"), labelOf(values, high)],
  };
}

// The nodes of one cell: its colour and, if there is room, its value.
function cellOf(values, at, place, scale, isLabelled) {
  const number = values.numbers[at];
  const isFinite = Number.isFinite(number);
  const strength = isFinite ? scale.strength(number) : 1;
  const sign = strength < 0 ? "negative" : "positive";
  const cell = svg("rect", {
    ...place, width: 1, height: 1, "data-at": at,
    class: isFinite ? sign : "not-finite", "fill-opacity": Math.abs(strength).toFixed(3),
  });
  if (!isLabelled) return [cell];
  let label = values.texts[at];
  if (isFinite && !values.isInteger) label = roundedText(number, 3);
  if (label.length > MAX_LABEL_LENGTH) return [cell];
  const look = {
    "font-size": Math.min(0.25, 1.5 / label.length),
    class: Math.abs(strength) > 0.7 ? "strong" : "",
  };
  return [cell, svg("text", { x: place.x + 0.5, y: place.y + 0.5, ...look }, label)];
}

// As in "[0, 3, 17] = 0.25". `counts` are the corner's extents.
function readingOf(values, at, counts) {
  let element = Math.floor(at / values.perElement);
  const index = [];
  for (const count of [...counts].reverse()) {
    index.unshift(element % count);
    element = Math.floor(element / count);
  }
  const half = values.perElement === 2 ? [" low half", " high half"][at % 2] : "";
  return `[${index.join(", ")}]${half} = ${values.texts[at]}`;
}

function addCursor(map, values, counts, columns, placeOf) {
  const cursor = map.appendChild(svg("rect", { class: "cursor", width: 1, height: 1 }));
  let current = 0;
  const moveTo = (at) => {
    if (!(at >= 0 && at < values.texts.length)) return;
    current = at;
    filled(cursor, placeOf(at), []);
    byId("readout").textContent = readingOf(values, at, counts);
  };
  map.onpointermove = map.onpointerdown = (event) => moveTo(Number(event.target.dataset.at));
  map.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    moveTo(current + step);
  };
  moveTo(0);
}

// A row that is longer than a corner's side wraps.
function drawHeatMap(values, selection) {
  const counts = selection.map(({ count }) => Number(count));
  const columns = Math.min(counts.at(-1) ?? 1, Number(CORNER_SIDE)) * values.perElement;
  const rows = Math.ceil(values.texts.length / columns);
  const placeOf = (at) => ({ x: at % columns, y: Math.floor(at / columns) });
  const scale = colourScaleOf(values);
  const isLabelled = Math.max(rows, columns) <= MAX_LABELLED_SIDE;
  const map = byId("heat-map");
  map.setAttribute("viewBox", `0 0 ${Math.max(columns, 4)} ${rows}`);
  const lastRowLength = values.texts.length - (rows - 1) * columns;
  map.replaceChildren(
    svg("path", { class: "ground", d: `M0 0H${columns}V${rows - 1}H${lastRowLength}V${rows}H0z` }),
    ...values.texts.flatMap((_, at) => cellOf(values, at, placeOf(at), scale, isLabelled)));
  addCursor(map, values, counts, columns, placeOf);
  byId("legend").replaceChildren(...scale.legend);
  if (values.finite.length < values.numbers.length)
    byId("legend").append(html("span", { class: "swatch" }), "NaN or inf");
}
