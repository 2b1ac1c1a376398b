// Links that save a file.

// A link cannot carry the token, so with one the page fetches the file, and holds it whole.
const MAX_HELD_BYTES = 2 ** 30;
const HOLD_MS = 60_000; // for the browser to take the file over

async function saveWithToken(file, note) {
  if (file.bytes > MAX_HELD_BYTES) {
    note.replaceChildren(
      html("p", {}, `With a token, this page saves up to ${sizeText(MAX_HELD_BYTES)}. Use:`),
      html("pre", {}, curlCommand(file.path, file.name)));
    return;
  }
  note.textContent = `Fetching ${file.name}…`;
  try {
    const bytes = await overNetwork((await ask(file.path)).blob());
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    html("a", { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), HOLD_MS);
    note.textContent = `Fetched ${file.name}.`;
  } catch (problem) {
    note.replaceChildren(html("p", { class: "error" }, `${file.name}: ${problem.message}`));
  }
}

// `file` has its path on the daemon, its name and its bytes. Progress and failures go in `note`.
function linkToFile(link, file, note) {
  link.href = DAEMON_URL + file.path;
  link.download = file.name;
  link.onclick = (event) => {
    if (!token) return;
    event.preventDefault();
    saveWithToken(file, note);
  };
  return link;
}
