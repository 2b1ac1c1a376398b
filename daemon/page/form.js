// The spec's form. Its fields, their choices and their help all come from /v1/info.

const FURTHER = "further"; // the field for keys that have none of their own
const FURTHER_SCHEMA = { description: "any others, as key=value key=value" };

// To start from, for the parameters that have no default.
const SUGGESTIONS = {
  binomial: { trials: "10" },
  gamma: { alpha: "2" },
  beta: { alpha: "2", beta: "5" },
  student_t: { df: "5" },
  categorical: { weights: "1,2,7" },
  zipf: { high: "100" },
  linspace: { start: "0", stop: "1" },
  list: { values: "1,2,3" },
};

// Each field is made once, by its key, and keeps its value while it is out of the form.
const fields = new Map();

function controlOf(key) {
  return fields.get(key).control;
}

// Only such a field's value goes in the spec.
function isInUse({ control }) {
  return control.isConnected && !control.disabled;
}

function choicesOf(schema) {
  return schema.type === "boolean" ? ["true", "false"] : schema.enum;
}

function makeField(key, schema) {
  const id = `key-${key}`;
  const choices = choicesOf(schema);
  const control = html(choices ? "select" : "input", {
    id, name: key, "aria-describedby": `${id}-error ${id}-help`,
  });
  const error = html("p", { id: `${id}-error`, class: "error", "aria-live": "polite" });
  const help = html("p", { id: `${id}-help`, class: "help" }, schema.description);
  const label = html("label", { for: id }, key === FURTHER ? "further keys" : key);
  // A description may end with the default, in parentheses.
  const [, purpose, fallback] = schema.description.match(/^(.*) \((\S+)\)$/) ?? [];
  if (fallback && !choices) {
    control.placeholder = fallback;
    help.textContent = purpose;
  }
  const node = html("div", { class: "field" }, label, control, error, help);
  return { key, control, error, node, suggestion: undefined };
}

// A choice that is made stays on offer, so that the daemon can say what is wrong with it.
function offer({ control }, choices, chosen = control.value) {
  const all = [...new Set(["", ...choices, chosen])];
  if (all.join() !== Array.from(control.options, (option) => option.value).join())
    control.replaceChildren(...all.map((value) => html("option", { value }, value || "default")));
  control.value = chosen;
}

function buildForm(info) {
  for (const [key, schema] of [...Object.entries(info.keys), [FURTHER, FURTHER_SCHEMA]])
    fields.set(key, makeField(key, schema));
  place("main-fields", ["dist", "dtype", "shape"]);
  byId("new-seed").before(fields.get("seed").node);
  byId("new-seed").after(fields.get("name").node);
  place("other-fields", ["generator", "format", "slice", FURTHER]);
}

// Leaves fields that are already in place alone, since moving one would take its focus.
function place(id, keys) {
  const nodes = keys.map((key) => fields.get(key).node);
  const box = byId(id);
  if (nodes.length !== box.children.length || nodes.some((node, at) => node !== box.children[at]))
    box.replaceChildren(...nodes);
  const details = box.closest("details");
  if (details) details.hidden = keys.length === 0;
}

// The first generator is the default, as is the first distribution.
function generatorOf(info, name) {
  const all = new Map(Object.entries(info.generators));
  return all.get(name?.trim().toLowerCase()) ?? all.values().next().value;
}

// Shows what the chosen generator and distribution take.
function arrangeForm(info) {
  const generator = generatorOf(info, controlOf("generator").value);
  const distributions = new Map(Object.entries(generator.distributions));
  const chosen = distributions.get(controlOf("dist").value || info.keys.dist.enum[0]);
  offer(fields.get("dist"), [...distributions.keys()]);
  offer(fields.get("dtype"), chosen?.dtypes ?? info.dtypes);
  place("parameter-fields", chosen?.parameters ?? []);
  place("overlay-fields", generator.overlays);
  place("quant-fields", generator.quantisation);
  controlOf("seed").disabled = byId("new-seed").disabled = !generator.seed;
  controlOf("special_rate").disabled = controlOf("specials").value === "";
  for (const key of generator.quantisation.filter((key) => key !== "quant"))
    controlOf(key).disabled = ["", "none"].includes(controlOf("quant").value);
}

// Fills what the chosen distribution cannot do without, and takes back what the last one was given.
// What was typed stays.
function suggestParameters() {
  const suggestions = SUGGESTIONS[controlOf("dist").value] ?? {};
  for (const field of fields.values()) {
    if (field.control.value === field.suggestion) field.control.value = "";
    field.suggestion = field.control.value === "" ? suggestions[field.key] : undefined;
    if (field.suggestion) field.control.value = field.suggestion;
  }
}

function drawSeed() {
  controlOf("seed").value = crypto.getRandomValues(new Uint32Array(1))[0];
}

function readForm() {
  // A URL must always give the same tensor, so the page draws a random seed itself.
  if (controlOf("seed").value.trim().toLowerCase() === "random") drawSeed();
  const all = [...new FormData(byId("spec"))];
  const further = specOf(valueOf(all, FURTHER).replace(/\s+/g, "&"));
  // An empty shape is a scalar's, except where `stop` gives a range its length.
  const hasStop = valueOf(all, "stop") || valueOf(further, "stop") || valueOf(further, "limit");
  const needsShape = !(/^a?range$/i.test(valueOf(all, "dist")) && hasStop);
  const isGiven = ([key, value]) => value !== "" || (key === "shape" && needsShape);
  return [...without(all, FURTHER).filter(isGiven), ...further];
}

// Whatever no field can hold goes in the further keys, so that nothing is dropped in silence.
function writeForm(info, spec) {
  for (const field of fields.values()) {
    const value = valueOf(spec, field.key) ?? "";
    const choices = choicesOf(info.keys[field.key] ?? FURTHER_SCHEMA);
    if (choices) offer(field, choices, value);
    else field.control.value = value;
    field.suggestion = undefined;
  }
  arrangeForm(info);
  for (const field of fields.values()) if (!isInUse(field)) field.control.value = "";
  const held = new FormData(byId("spec"));
  held.delete(FURTHER);
  const rest = spec.filter(([key, value]) => {
    const isHeld = held.get(key) === value;
    if (held.has(key) && !isHeld) controlOf(key).value = "";
    if (isHeld && value) reveal(fields.get(key));
    held.delete(key);
    return !isHeld;
  });
  controlOf(FURTHER).value = queryOf(rest).replaceAll("&", " ");
  if (rest.length > 0) reveal(fields.get(FURTHER));
}

function reveal({ key, node }) {
  const details = node.closest("details");
  if (details && key !== "format") details.open = true;
}

function clearFieldErrors() {
  byId("fault").textContent = "";
  for (const { control, error } of fields.values()) {
    control.removeAttribute("aria-invalid");
    error.textContent = "";
  }
}

// The message also goes over the result, since its field may be out of sight. False if the problem
// is with no key.
function showFieldError(problem) {
  if (!problem.field) return false;
  const named = fields.get(problem.field);
  const field = named && isInUse(named) ? named : fields.get(FURTHER);
  field.control.setAttribute("aria-invalid", "true");
  field.error.textContent = byId("fault").textContent = problem.message;
  field.node.closest("details")?.setAttribute("open", "");
  return true;
}
