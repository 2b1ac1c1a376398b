// The folders view: one page at a time of the S3 endpoint's listings.
//
// A place is "BUCKET/DIRECTORY/START?AFTER": the names there that begin with START, after S3's
// continuation token AFTER. Paths stay percent-encoded, since a file's name need not be UTF-8.

const PAGE_ENTRIES = 100;

function placeOf(text) {
  const [typed, after = ""] = text.split("?");
  const path = typed.replace(/[^\w.~,:%/-]+|%(?![\dA-F]{2})/gi, encode);
  const directory = path.slice(0, path.lastIndexOf("/") + 1);
  return { path, directory, start: path.slice(directory.length), after: encode(after) };
}

function addressOf(path, after) {
  return `#folders/${path}${after ? "?" + after : ""}`;
}

async function fetchListing(path, query, after, signal) {
  const resumed = after ? `&continuation-token=${after}` : "";
  return parseXml(await askText(`/v1/s3/${path}?${query}${resumed}`, signal));
}

function textsIn(parent, selector) {
  return Array.from(parent.querySelectorAll(selector), (node) => node.textContent);
}

// Each of the two gives `entries`, with a `path` and for a file its `bytes`, and `next`, the token
// of the next page.
async function listBuckets({ start, after }, signal) {
  const query = `max-buckets=${PAGE_ENTRIES}&prefix=${start}`;
  const listing = await fetchListing("", query, after, signal);
  return {
    entries: textsIn(listing, "Bucket > Name").map((name) => ({ path: encode(name) + "/" })),
    next: textsIn(listing, "ContinuationToken")[0],
  };
}

async function listDirectory({ path, after }, signal) {
  const [bucket] = path.split("/");
  const prefix = path.slice(bucket.length + 1);
  const query = `list-type=2&encoding-type=url&delimiter=/&max-keys=${PAGE_ENTRIES}`;
  const listing = await fetchListing(bucket, `${query}&prefix=${prefix}`, after, signal);
  const entries = Array.from(listing.querySelectorAll("CommonPrefixes, Contents"), (entry) => ({
    path: `${bucket}/${textsIn(entry, "Prefix, Key")[0]}`,
    bytes: textsIn(entry, "Size").map(BigInt)[0],
  }));
  return { entries, next: textsIn(listing, "NextContinuationToken")[0] };
}

// Null if the daemon has no such thing, or will not send it.
async function askHub(path, signal) {
  try {
    return await askText(`/v1/hub/${path}`, signal);
  } catch (problem) {
    if (problem.status === 400 || problem.status === 404) return null;
    throw problem;
  }
}

function parseJsonOrNull(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// The folder that a place lies in, as folderSnippets takes it. Only the Hub's routes tell a
// checkpoint from a dataset.
async function describeFolder({ path }, signal) {
  const [bucket] = path.split("/");
  const name = decode(bucket);
  if (await askHub(`api/datasets/tensorwell/${bucket}/auth-check`, signal)) {
    const listing = await fetchListing(bucket, "list-type=2&max-keys=1&prefix=000", "", signal);
    return { name, firstFile: textsIn(listing, "Key")[0] };
  }
  const config = await askHub(`tensorwell/${bucket}/resolve/main/config.json`, signal);
  return { name, config: parseJsonOrNull(config) };
}

function rowOf({ path, bytes }, directory) {
  const name = decode(path.split("/").slice(directory.split("/").length - 1).join("/"));
  const link = html("a", { href: addressOf(path) }, name);
  if (bytes === undefined) return html("tr", {}, html("td", {}, link), html("td"));
  linkToFile(link, { path: `/v1/s3/${path}`, name, bytes }, byId("folder-download"));
  const size = html("td", { title: countText(bytes, "byte") }, sizeText(bytes));
  return html("tr", {}, html("td", {}, link), size);
}

function showCrumbs(directory) {
  const links = [html("a", { href: addressOf("") }, "All folders")];
  let path = "";
  for (const name of directory.split("/").slice(0, -1)) {
    path += name + "/";
    links.push(html("a", { href: addressOf(path) }, decode(name)));
  }
  links.at(-1).setAttribute("aria-current", "location");
  byId("crumbs").replaceChildren(...links.flatMap((link) => [link, " / "]));
}

// `note` is for when there are no entries, and `folder` for a place inside one.
function showListing(place, { entries = [], next, note, folder }) {
  // The link that was followed is about to go, and the keyboard's place would go with it.
  const hadFocus = document.activeElement.matches("#folders-view a");
  showCrumbs(place.directory);
  byId("folder-code").hidden = !folder;
  if (folder) showCode("folder-", folderSnippets(folder), folderNotes(folder));
  byId("entries").replaceChildren(...entries.map((entry) => rowOf(entry, place.directory)));
  byId("listing").hidden = entries.length === 0;
  byId("folder-note").textContent = entries.length === 0 ? note : "";
  byId("folder-download").replaceChildren();
  Object.assign(byId("first-page"), { hidden: !place.after, href: addressOf(place.path) });
  Object.assign(byId("next-page"), { hidden: !next, href: addressOf(place.path, next) });
  if (hadFocus) byId("crumbs").focus();
}

async function showFolders(info, place, signal) {
  byId("starts-with").hidden = !info.serves_folders;
  if (!info.serves_folders) {
    const note = "This daemon serves no folders. Start it with --manifests DIR to serve the " +
      "checkpoints and datasets in DIR.";
    showListing(place, { note });
    return;
  }
  try {
    const listing = await (place.directory ? listDirectory : listBuckets)(place, signal);
    const folder = place.directory ? await describeFolder(place, signal) : null;
    signal.throwIfAborted();
    const note = place.start ? "No name starts with that." : "Nothing is here.";
    showListing(place, { ...listing, note, folder });
  } catch (problem) {
    signal.throwIfAborted();
    const isAboutFolder = problem.status === 400 || problem.status === 404;
    showListing(place, { note: isAboutFolder ? problem.message : "" });
    if (!isAboutFolder) throw problem;
  }
}
