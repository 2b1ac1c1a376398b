// Which elements to ask for, so that a tensor of any size costs the same.
//
// A selection has a {count, step} for each axis, from index 0. All are BigInts, as extents are.

const CORNER_SIDE = 32n;
const CORNER_ELEMENTS = CORNER_SIDE * CORNER_SIDE;
const SAMPLE_ELEMENTS = 32768n;
const MAX_SOURCE_VALUES = 2n ** 26n; // that the daemon makes for one request, to quantise them
const JSON_ELEMENT_BYTES = 64; // more than a complex128 takes
const JSON_FRAME_BYTES = 256;

function product(numbers) {
  return numbers.reduce((left, right) => left * right, 1n);
}

function minOf(left, right) {
  return left < right ? left : right;
}

function divideUp(dividend, divisor) {
  return (dividend + divisor - 1n) / divisor;
}

function commonDivisor(left, right) {
  return right === 0n ? left : commonDivisor(right, left % right);
}

// How many of the source's values the daemon makes for each element. A scale takes its whole block,
// and the next code in a row one more column of it.
function costOf(canonical) {
  const block = valueOf(canonical, "block") ?? "1x1"; // the fixed blocks are all small
  const [rows, columns] =
    block === "row" ? ["1", valueOf(canonical, "shape").split(",").at(-1)] : block.split("x");
  return BigInt(rows) * (valueOf(canonical, "part") === "scales" ? BigInt(columns) : 1n);
}

// The most elements to ask for at once.
function budgetFor(canonical, maxResponseBytes) {
  const sendable = BigInt(Math.floor((maxResponseBytes - JSON_FRAME_BYTES) / JSON_ELEMENT_BYTES));
  const affordable = MAX_SOURCE_VALUES / (costOf(canonical) || 1n);
  const budget = [SAMPLE_ELEMENTS, sendable, affordable].reduce(minOf);
  return budget > 0n ? budget : 1n;
}

// Up to `budget` elements from the start, which lie together.
function startOf(shape, budget) {
  const selection = [];
  for (const extent of [...shape].reverse()) {
    selection.unshift({ count: minOf(extent, budget), step: 1n });
    budget = budget < extent ? 1n : budget / extent;
  }
  return selection;
}

// The start of the last two axes. A lone axis gives as many elements as two would.
function cornerOf(shape, budget) {
  const most = shape.length === 1 ? CORNER_ELEMENTS : CORNER_SIDE;
  const corner = shape.map((extent, axis) => (axis < shape.length - 2 ? 1n : minOf(extent, most)));
  return startOf(corner, budget);
}

// A grid over the whole tensor. Its steps share no factor with each other or with any short period,
// so that it does not fall in with a diagonal, a list or 2:4 sparsity.
function gridOf(shape, budget) {
  const shortestFirst = [...shape.keys()].sort((a, b) => Number(shape[a] - shape[b]));
  const selection = [];
  let avoided = 2n * 3n * 5n * 7n;
  for (const [done, axis] of shortestFirst.entries()) {
    const perAxis = BigInt(Math.floor(Number(budget) ** (1 / (shape.length - done))));
    let step = divideUp(shape[axis], perAxis);
    while (commonDivisor(step, avoided) !== 1n) step++;
    const count = divideUp(shape[axis], step);
    selection[axis] = { count, step: count > 1n ? step : 1n };
    avoided *= selection[axis].step;
    budget /= count;
  }
  return selection;
}

// The `slice` that takes a selection from what the spec's own slice leaves. That is as a canonical
// URL has it: an index or start:stop[:step] for each axis, except for unsliced last axes.
function sliceText(selection, ownSlice = "") {
  const left = [...selection];
  const within = (start, stride) => {
    const { count, step } = left.shift();
    const range = `${start}:${start + (count - 1n) * step * stride + 1n}`;
    return count === 1n || step * stride === 1n ? range : `${range}:${step * stride}`;
  };
  const parts = (ownSlice ? ownSlice.split(",") : []).map((part) => {
    const [start, stop, stride = 1n] = part.split(":").map(BigInt);
    return stop === undefined ? part : within(start, stride);
  });
  while (left.length > 0) parts.push(within(0n, 1n));
  return parts.join(",");
}
