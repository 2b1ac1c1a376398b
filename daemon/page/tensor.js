// The tensor view: it asks for what the form describes, and shows it.

const FIRST_QUERY = "dist=normal&shape=4096,4096&seed=42&format=npy";

// From a HEAD, which makes no values.
async function describe(info, spec, signal) {
  const { headers } = await ask(tensorPath(spec), signal, "HEAD");
  const canonical = specOf(headers.get("Content-Location").split("?")[1]);
  return {
    shape: headers.get("Tensor-Shape").split(",").filter((text) => text.trim()).map(BigInt),
    dtype: headers.get("Tensor-Dtype"),
    bytes: Number(headers.get("Content-Length")),
    warning: headers.get("Tensor-Warning"),
    canonical,
    budget: budgetFor(canonical, info.limits.max_response_bytes),
  };
}

async function fetchPart(spec, tensor, selection, signal) {
  const keys = without(withoutFormat(spec, tensor.canonical), "slice", "order");
  keys.push(["format", "json"]);
  const slice = sliceText(selection, valueOf(tensor.canonical, "slice"));
  if (slice) keys.push(["slice", slice]);
  const count = Number(product(selection.map(({ count }) => count)));
  const values = readValues(await askText(tensorPath(keys), signal), tensor.dtype, count);
  return { selection, count, values };
}

// Some generators make only elements that lie together. Those give the start of one row.
async function fetchCorner(spec, tensor, signal) {
  try {
    return await fetchPart(spec, tensor, cornerOf(tensor.shape, tensor.budget), signal);
  } catch (problem) {
    if (problem.field !== "slice") throw problem;
    const budget = [tensor.shape.at(-1), CORNER_ELEMENTS, tensor.budget].reduce(minOf);
    return fetchPart(spec, tensor, startOf(tensor.shape, budget), signal);
  }
}

// Each scattered element would cost a sequence a seek, and a quantised tensor a whole block.
async function fetchSample(info, spec, tensor, signal) {
  const { shape, canonical, budget } = tensor;
  const isCostly =
    valueOf(canonical, "quant") || generatorOf(info, valueOf(canonical, "generator")).sequence;
  const isSmall = product(shape) <= budget;
  const selection = isCostly || isSmall ? startOf(shape, budget) : gridOf(shape, budget);
  const { count, values } = await fetchPart(spec, tensor, selection, signal);
  const elements = countText(count, "element");
  let caption = `of ${elements}, spread over the tensor`;
  if (isSmall) caption = count === 1 ? "of the one element" : `of all ${elements}`;
  else if (isCostly) caption = `of the first ${elements}`;
  return { values, caption };
}

function showCharts(corner, sample) {
  const note = corner.values.isComplex ? ", as magnitudes" : "";
  const wraps = corner.selection.at(-1)?.count > CORNER_SIDE;
  const place = `[${sliceText(corner.selection).replaceAll(",", ", ")}]`;
  byId("corner-caption").textContent = place + (wraps ? `, in rows of ${CORNER_SIDE}` : "") + note;
  byId("sample-caption").textContent = sample.caption + note;
  drawHeatMap(corner.values, corner.selection);
  drawHistogram(sample.values);
}

function showDescription({ dtype, shape, bytes, warning, canonical }) {
  const format = valueOf(canonical, "format");
  const size = `${countText(product(shape), "element")}, ${sizeText(bytes)}` +
    (format === "raw" ? "" : ` as ${format}`);
  byId("description").replaceChildren(`${dtype} [${shape.join(", ")}] `, html("span", {}, size));
  byId("warnings").replaceChildren(...(warning ? [html("p", {}, `Warning: ${warning}`)] : []));
}

function showDownload(info, spec, { bytes }) {
  const note = byId("tensor-download");
  const limit = info.limits.max_response_bytes;
  const advice = `This daemon's --max-response-bytes is ${sizeText(limit)}: take a slice to fetch.`;
  note.replaceChildren(...(bytes > limit ? [html("p", { class: "help" }, advice)] : []));
  byId("download").hidden = bytes > limit;
  linkToFile(byId("download"), { path: tensorPath(spec), name: fileNameOf(spec), bytes }, note);
}

async function loadTensor(info, spec, signal) {
  const tensor = await describe(info, spec, signal);
  if (product(tensor.shape) === 0n) return { tensor };
  const [corner, sample] = await Promise.all([
    fetchCorner(spec, tensor, signal),
    fetchSample(info, spec, tensor, signal),
  ]);
  return { tensor, corner, sample };
}

// After a failure the last result stays in sight, but dimmed and out of reach.
async function showTensor(info, spec, signal) {
  try {
    const { tensor, corner, sample } = await loadTensor(info, spec, signal);
    signal.throwIfAborted();
    clearFieldErrors();
    showDescription(tensor);
    showDownload(info, spec, tensor);
    showCode("", tensorSnippets(spec, info, tensor.canonical));
    if (corner) showCharts(corner, sample);
    byId("charts").hidden = !corner;
    byId("no-values").hidden = Boolean(corner);
    byId("result").inert = false;
  } catch (problem) {
    signal.throwIfAborted();
    byId("result").inert = true;
    clearFieldErrors();
    if (!showFieldError(problem)) throw problem;
  }
}
