// Code in several forms, with a tab for each and a button that copies it.

// The ids of a panel's parts start with `prefix`. `forms` has each one's code by its name, and
// `notes` what to say below some. The chosen tab stays chosen for as long as it is there.
function showCode(prefix, forms, notes = {}) {
  const [tabs, snippet, note, copy, copied] =
    ["languages", "snippet", "snippet-note", "copy", "copied"].map((id) => byId(prefix + id));
  const names = Object.keys(forms);
  const chosen = () => tabs.querySelector(":checked")?.value;
  if (names.join() !== Array.from(tabs.children, (tab) => tab.textContent).join()) {
    const kept = names.includes(chosen()) ? chosen() : names[0];
    tabs.replaceChildren(...names.map((value) => {
      const input = html("input", { type: "radio", name: tabs.id, value });
      input.checked = value === kept;
      return html("label", {}, input, value);
    }));
  }
  tabs.onchange = () => {
    snippet.textContent = forms[chosen()];
    note.textContent = notes[chosen()] ?? "";
    copied.textContent = "";
  };
  tabs.onchange();
  copy.onclick = async () => {
    const isCopied = await copyTextOf(snippet);
    copied.textContent = isCopied ? "Copied" : "Selected: copy it with the keyboard";
  };
}
