// The shell lines that use a folder of --manifests.
//
// A folder has its `name`. A checkpoint may have the `config` of a model. A dataset has its
// `firstFile`, such as 000/000.tar; with over 1,000 files, that lies in a subfolder.

// The Hub's clients refuse any other name.
function isHubName(name) {
  return /^\w([\w.-]{0,94}\w)?$/.test(name) && !/--|\.\.|\.git$/.test(name);
}

// With its slash, or empty.
function firstSubfolder({ firstFile = "" }) {
  return firstFile.slice(0, firstFile.lastIndexOf("/") + 1);
}

// Without a value in HF_TOKEN, a client would send the daemon the user's token for the real Hub.
function hubCommand(code, ...settings) {
  const access =
    token ? ['HF_TOKEN="${TOKEN:?}"'] : ["HF_TOKEN=none", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1"];
  const words = [`export HF_ENDPOINT=${shellWord(DAEMON_URL + "/v1/hub")}`, ...access, ...settings];
  return `${wrapped(words, " \\\n    ")} &&\npython -c ${shellWord(`\n${code}\n`)}`;
}

function transformersSnippet(repo, { config }) {
  const isCausal = /ForCausalLM$/.test(config.architectures?.[0]);
  return hubCommand(`import transformers
model = transformers.AutoModel${isCausal ? "ForCausalLM" : ""}.from_pretrained(${repo})
print(model)`);
}

// Without its two settings, `datasets` contacts outside hosts whatever HF_ENDPOINT says.
function datasetsSnippet(repo, folder) {
  const subfolder = firstSubfolder(folder);
  const glob = `${subfolder}*.${folder.firstFile.split(".").at(-1)}`;
  const files = subfolder && `,\n    data_files=${JSON.stringify(glob)}`;
  return hubCommand(`import datasets
datasets.config.USE_PARQUET_EXPORT = False
rows = datasets.load_dataset(${repo}, split="train", streaming=True${files})
print(next(iter(rows)))`, "HF_UPDATE_DOWNLOAD_COUNTS=0");
}

function downloadSnippet(repo, { firstFile }) {
  const call = firstFile
    ? `hf_hub_download(${repo}, ${JSON.stringify(firstFile)}, repo_type="dataset")`
    : `snapshot_download(${repo})`;
  return hubCommand(`import huggingface_hub\nprint(huggingface_hub.${call})`);
}

// By the name of the library that suits the folder.
function hubSnippets(folder) {
  const repo = JSON.stringify(`tensorwell/${folder.name}`);
  if (!isHubName(folder.name)) return {};
  if (folder.config?.model_type) return { transformers: transformersSnippet(repo, folder) };
  if (/\.(parquet|tar)$/.test(folder.firstFile)) return { datasets: datasetsSnippet(repo, folder) };
  return { huggingface_hub: downloadSnippet(repo, folder) };
}

function s3Snippet({ name, firstFile = "" }) {
  return wrapped([
    `RCLONE_S3_ACCESS_KEY_ID=any RCLONE_S3_SECRET_ACCESS_KEY=${token ? '"$TOKEN"' : "any"}`,
    `rclone copy --s3-provider Other --s3-endpoint ${shellWord(DAEMON_URL + "/v1/s3")}`,
    `${shellWord(`:s3:${name}/${firstFile}`)} ${shellWord(`./${name}`)}`,
  ], " \\\n    ");
}

// A mount reads the manifest itself, and the daemon does not say which of the two forms that has.
function mountSnippet({ name }) {
  const [file, recipe] = [`./${name}.json`, `./${name}`].map(shellWord);
  return `manifest=${file}; [ -f "$manifest" ] || manifest=${recipe}
tensorwell mount "$manifest" "$(mktemp -d)"`;
}

function folderSnippets(folder) {
  return { ...hubSnippets(folder), S3: s3Snippet(folder), Mount: mountSnippet(folder) };
}

// These are not comments in the lines, since zsh takes none at its prompt.
function folderNotes(folder) {
  const subfolder = firstSubfolder(folder);
  return {
    datasets: subfolder && `It takes only ${subfolder}, since datasets first lists every file.`,
    S3: folder.firstFile && "It copies the first file. Name a folder to copy all that it holds.",
    Mount: "Run it in the daemon's --manifests folder, or in a copy of that. Ctrl-C unmounts.",
  };
}
