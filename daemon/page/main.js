// Which view is shown. The address holds all the state but the token: "#tensor?SPEC" or
// "#folders/PLACE".

const TYPING_PAUSE_MS = 150;

let info = null; // the daemon's /v1/info, once it has been read
let current = new AbortController();

function showView(name) {
  for (const view of ["token", "tensor", "folders"]) byId(`${view}-view`).hidden = view !== name;
  for (const view of ["tensor", "folders"])
    byId(`${view}-link`).ariaCurrent = view === name ? "page" : null;
  byId("forget-token").hidden = !token;
}

function askForToken(complaint) {
  setToken("");
  showView("token");
  byId("token-error").textContent = complaint;
  byId("token").focus();
}

function showTrouble(message) {
  byId("trouble").hidden = !message;
  byId("trouble-text").textContent = message;
}

// Runs a task in place of the previous task, whose requests end and whose results are dropped.
async function start(task, delayMs = 0) {
  current.abort();
  current = new AbortController();
  const { signal } = current;
  const main = document.querySelector("main");
  main.ariaBusy = "true";
  let trouble = "";
  try {
    if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
    signal.throwIfAborted();
    await task(signal);
  } catch (problem) {
    if (signal.aborted) return;
    const isRefused = problem.status === 401 || problem.status === 403; // the second is S3's
    if (isRefused) askForToken(token ? "The daemon refused that token." : "");
    else trouble = problem.message;
  }
  showTrouble(trouble);
  main.ariaBusy = "false";
}

async function loadInfo(signal) {
  const text = await askText("/v1/info", signal);
  signal.throwIfAborted();
  info = JSON.parse(text);
  byId("version").textContent = info.version;
  buildForm(info);
}

// Also makes a view's link lead back to where that view was.
function keepAddress(view, address) {
  byId(`${view}-link`).href = address;
  history.replaceState(null, "", address);
}

function followForm(signal) {
  const spec = readForm();
  keepAddress("tensor", "#tensor?" + queryOf(spec));
  return showTensor(info, spec, signal);
}

function placeInAddress() {
  return placeOf(location.hash.replace(/^#folders\/?/, ""));
}

function followSearch(signal) {
  keepAddress("folders", addressOf(placeInAddress().directory + encode(byId("starts-with").value)));
  return showFolders(info, placeInAddress(), signal);
}

async function followAddress(signal) {
  if (!info) await loadInfo(signal);
  if (location.hash.startsWith("#folders")) {
    const place = placeInAddress();
    showView("folders");
    keepAddress("folders", addressOf(place.path, place.after));
    byId("starts-with").value = decode(place.start);
    await showFolders(info, place, signal);
  } else {
    showView("tensor");
    writeForm(info, specOf(location.hash.match(/\?(.+)/)?.[1] ?? FIRST_QUERY));
    await followForm(signal);
  }
}

function onSpecEdit(event) {
  const isChoice = event.target.matches("select");
  // A choice is taken at its change, and text at each keystroke.
  if (isChoice !== (event.type === "change")) return;
  if (event.target.name === "dist") suggestParameters();
  arrangeForm(info);
  start(followForm, isChoice ? 0 : TYPING_PAUSE_MS);
}

function onTokenSubmit(event) {
  event.preventDefault();
  const typed = byId("token").value.trim();
  byId("token").value = "";
  if (!/^[!-~]+$/.test(typed)) {
    askForToken("A token has only ASCII characters, and no spaces.");
    return;
  }
  setToken(typed);
  start(followAddress);
}

byId("spec").oninput = byId("spec").onchange = onSpecEdit;
byId("spec").onsubmit = (event) => event.preventDefault();
byId("new-seed").onclick = () => {
  drawSeed();
  start(followForm);
};
byId("starts-with").oninput = () => start(followSearch, TYPING_PAUSE_MS);
byId("token-view").onsubmit = onTokenSubmit;
byId("forget-token").onclick = () => {
  setToken("");
  location.reload();
};
byId("retry").onclick = window.onhashchange = () => start(followAddress);
start(followAddress);
