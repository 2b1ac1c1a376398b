// The values of a reply in format=json, and their statistics.

// Gives:
//   texts       each value exactly as the daemon wrote it; JSON.parse would round large integers
//   numbers     each one less `origin`, to draw with. A complex value gives its magnitude
//   origin      a BigInt: 0, unless the values are integers beyond what a Number holds
//   greatest    a BigInt, for such integers alone
//   perElement  2 for a dtype that packs two values into an element, else 1
//   finite      the numbers that are finite; `low` and `high` are their ends
function readValues(json, dtype, elementCount) {
  let texts = json.slice(json.indexOf('"data":') + '"data":'.length).match(/[^\s",[\]}]+/g);
  const words = { true: 1, false: 0, inf: Infinity, "-inf": -Infinity };
  let numbers = texts.map((text) => words[text] ?? Number(text));
  const isComplex = dtype.startsWith("complex");
  const isInteger = /^(bool|u?int)/.test(dtype);
  let origin = 0n;
  let greatest;
  if (isComplex) {
    const starts = Array.from({ length: elementCount }, (_, at) => 2 * at);
    numbers = starts.map((at) => Math.hypot(numbers[at], numbers[at + 1]));
    texts = starts.map((at) => `${texts[at]} + ${texts[at + 1]}i`.replace("+ -", "- "));
  } else if (isInteger && !numbers.every(Number.isSafeInteger)) {
    const exact = texts.map(BigInt);
    origin = exact.reduce(minOf);
    greatest = exact.reduce((left, right) => (left > right ? left : right));
    numbers = exact.map((value) => Number(value - origin));
  }
  const finite = numbers.filter(Number.isFinite);
  return {
    texts, numbers, origin, greatest, finite, isComplex, isInteger,
    perElement: texts.length / elementCount,
    low: finite.reduce((left, right) => Math.min(left, right), Infinity),
    high: finite.reduce((left, right) => Math.max(left, right), -Infinity),
  };
}

// Where a number lies between two others, from 0 to 1.
function fractionOf(number, low, high) {
  if (high - low === Infinity) return fractionOf(number / 2, low / 2, high / 2);
  return (number - low) / (high - low);
}

// The value that one of the numbers stands for, with enough digits to tell the two ends apart.
function labelOf(values, number) {
  const { low, high } = values;
  if (values.isInteger) {
    if (number === high && values.greatest !== undefined) return String(values.greatest);
    return String(values.origin + BigInt(Math.round(number)));
  }
  const sharedDigits = high > low ? Math.log10(Math.abs(high) / (high - low)) : 0;
  return roundedText(number, Math.min(17, 4 + Math.max(0, Math.floor(sharedDigits))));
}

function momentsOf({ finite, low, high }) {
  const scale = Math.max(-low, high) || 1; // so that no sum overflows
  const average = (term) => finite.reduce((sum, x) => sum + term(x / scale), 0) / finite.length;
  const mean = average((x) => x);
  return { mean: mean * scale, deviation: Math.sqrt(average((x) => (x - mean) ** 2)) * scale };
}

// Pairs of a name and its text.
function statisticsOf(values) {
  const rows = [];
  if (values.finite.length > 0) {
    const { mean, deviation } = momentsOf(values);
    const showsFraction = values.isInteger && values.origin === 0n && Math.abs(mean) < 1000;
    rows.push(
      ["min", labelOf(values, values.low)],
      ["max", labelOf(values, values.high)],
      ["mean", showsFraction ? roundedText(mean) : labelOf(values, mean)],
      ["stddev", roundedText(deviation)]);
  }
  for (const [name, special] of [["NaN", NaN], ["inf", Infinity], ["-inf", -Infinity]]) {
    const count = values.numbers.filter((number) => Object.is(number, special)).length;
    if (count > 0) rows.push([name, roundedText((100 * count) / values.numbers.length, 3) + "%"]);
  }
  return rows;
}
