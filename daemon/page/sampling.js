// Which elements to ask for, so that a tensor of any size costs the same.
//
// A selection has a {count, step} for each axis, from index 0. All are BigInts, as extents are.

const CORNER_SIDE = 32n;
const SAMPLE_ELEMENTS = 32768n;

function product(numbers) {
  return numbers.reduce((left, right) => left * right, 1n);
}

function least(left, right) {
  return left < right ? left : right;
}

function divideUp(dividend, divisor) {
  return (dividend + divisor - 1n) / divisor;
}

function commonDivisor(left, right) {
  return right === 0n ? left : commonDivisor(right, left % right);
}

// The start of the last two axes. A lone axis gives as many elements as two would.
function cornerOf(shape) {
  const most = shape.length === 1 ? CORNER_SIDE * CORNER_SIDE : CORNER_SIDE;
  return shape.map((extent, axis) => ({
    count: axis < shape.length - 2 ? 1n : least(extent, most),
    step: 1n,
  }));
}

// Up to `room` elements from the start, which lie together.
function startOf(shape, room) {
  const selection = [];
  for (const extent of [...shape].reverse()) {
    selection.unshift({ count: least(extent, room), step: 1n });
    room = room < extent ? 1n : room / extent;
  }
  return selection;
}

// A grid over the whole tensor. Its steps share no factor with each other or with any short period,
// so that it does not fall in with a diagonal, a list or 2:4 sparsity.
function gridOf(shape) {
  const shortestFirst = [...shape.keys()].sort((a, b) => Number(shape[a] - shape[b]));
  const selection = [];
  let room = SAMPLE_ELEMENTS;
  let avoided = 2n * 3n * 5n * 7n;
  for (const [done, axis] of shortestFirst.entries()) {
    const share = BigInt(Math.floor(Number(room) ** (1 / (shape.length - done))));
    let step = divideUp(shape[axis], share);
    while (commonDivisor(step, avoided) !== 1n) step++;
    const count = divideUp(shape[axis], step);
    selection[axis] = { count, step: count > 1n ? step : 1n };
    avoided *= selection[axis].step;
    room /= count;
  }
  return selection;
}

// The `slice` that takes a selection from what the spec's own slice leaves. That is as a canonical
// URL has it: an index or start:stop[:step] for each axis, but for whole ones at the end.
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
