// Queries, and numbers for people. A spec is a list of [key, value] pairs of strings.

// Percent-encodes all but a few characters, which need no escape inside any language's quotes.
function encode(text) {
  const escape = (byte) => "%" + byte.toString(16).toUpperCase().padStart(2, "0");
  return text.replace(/[^\w.~,:-]+/g, (run) =>
    Array.from(new TextEncoder().encode(run), escape).join(""));
}

// Unlike decodeURIComponent, it takes bytes that are not UTF-8.
function decode(text) {
  return new URLSearchParams("text=" + text.replace(/[&+]/g, encode)).get("text");
}

function queryOf(spec) {
  return spec.map(([key, value]) => `${encode(key)}=${encode(value)}`).join("&");
}

function specOf(query) {
  return [...new URLSearchParams(query)].map(([key, value]) => [key.trim().toLowerCase(), value]);
}

function valueOf(spec, wanted) {
  return spec.find(([key]) => key === wanted)?.[1];
}

function without(spec, ...unwanted) {
  return spec.filter(([key]) => !unwanted.includes(key));
}

// The keys of the bare elements. A name that only labels a safetensors file goes with the format.
function withoutFormat(spec, canonical) {
  const hasOwnStream = valueOf(spec, "stream") || valueOf(spec, "seed_bytes");
  const isLabel = valueOf(canonical, "name") && (hasOwnStream || !valueOf(canonical, "stream"));
  return isLabel ? without(spec, "format", "name") : without(spec, "format");
}

function countText(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

function sizeText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let size = Number(bytes);
  while (size >= 1024) {
    size /= 1024;
    units.shift();
  }
  return `${Number(size.toFixed(size < 100 ? 1 : 0))} ${units[0]}`;
}

function roundedText(number, digits = 4) {
  const size = Math.abs(number);
  if (size !== 0 && (size < 1e-4 || size >= 1e6))
    return number.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(Number(number.toPrecision(digits)));
}
