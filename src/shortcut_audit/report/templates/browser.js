// Shows the selection that the address names. Users' text only ever becomes a text node.
const PAGE = 48;
const SORTS = ["highest score first", "lowest score first"];
const byId = (id) => document.getElementById(id);
const arrivals = new Map();
let selection;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A script of pictures calls this. A page that is opened from a file cannot fetch them otherwise.
function receive(shard, pictures) {
  arrivals.get(shard).resolve(pictures);
}

async function picturesOf(n) {
  if (!DATA.folder) return [];
  const image = selection.view.image[n];
  const shard = Math.floor(image / DATA.shard);
  if (!DATA.pictures[shard] && !arrivals.has(shard)) {
    const arrival = {};
    arrival.promise = new Promise((resolve) => (arrival.resolve = resolve));
    arrivals.set(shard, arrival);
    const onerror = () => warn(`The pictures are missing. Keep the folder ${DATA.folder} beside this page.`);
    document.head.append(element("script", { src: `${DATA.folder}/${shard}.js`, onerror }));
  }
  return (DATA.pictures[shard] ?? (await arrivals.get(shard).promise))[image % DATA.shard];
}

function warn(text) {
  Object.assign(byId("ignored"), { textContent: text, hidden: !text });
}

function change(changes) {
  const query = new URLSearchParams(selection.query);
  for (const [key, value] of Object.entries({ page: "", ...changes })) {
    if (value === "") query.delete(key);
    else query.set(key, value);
  }
  show(query);
}

function menu(key, title, options, current = selection.query.get(key) ?? "") {
  // A link may name an edit that changes no decision, and so is no option.
  const values = options.includes(current) ? options : [...options, current];
  const select = element("select", { name: key }, ...values.map((value) => new Option(value || "any", value)));
  select.value = current;
  const isView = key === "model" || key === "task";
  select.onchange = () => change({ [key]: select.value, ...(isView ? { threshold: "" } : {}) });
  return element("label", {}, title, select);
}

function showFilters() {
  const { view, query } = selection;
  const columns = selection.columns.filter((column) => !column.hidden || query.has(`by:${column.name}`));
  const models = [...new Set(DATA.views.map((own) => own.model))];
  const tasks = DATA.views.filter((own) => own.model === view.model).map((own) => own.task);
  const outcomes = ["", "wrong", "right", ...(selection.isBinary ? BINARY_OUTCOMES : [])];
  const classes = ["", ...view.classes];
  const lists = Object.entries(selection.lists).filter(([name, of]) => Object.keys(of).length || query.has(`by:${name}`));
  const errors = Object.entries({ missed: "Missed cases of", "false alarm": "Wrongly called" });
  const focused = document.activeElement?.name;
  byId("filters").replaceChildren(
    menu("model", "Model", models, view.model),
    ...(view.task ? [menu("task", "Task", tasks, view.task)] : []),
    menu("class", "Labelled", classes),
    menu("outcome", "Outcome", outcomes),
    ...errors.filter(([key]) => !selection.isBinary || query.has(key)).map(([key, title]) => menu(key, title, classes)),
    ...columns.map((column) => menu(`by:${column.name}`, column.name, ["", ...column.levels])),
    ...lists.map(([name, of]) => menu(`by:${name}`, name, ["", ...Object.keys(of)])),
    menu("sort", "Order", SORTS, query.get("sort") ?? SORTS[0]),
    ...(columns.length ? [menu("group", "Rates by", columns.map((c) => c.name), groupColumn().name)] : []),
  );
  if (focused) byId("filters").elements.namedItem(focused)?.focus();
  warn(selection.ignored.length ? `These cases are not filtered by ${selection.ignored.join(" or ")}.` : "");
}

function groupColumn() {
  const { columns, query } = selection;
  const chosen = columns.find((column) => column.name === query.get("group"));
  return chosen ?? columns.find((column) => query.has(`by:${column.name}`)) ?? columns[0];
}

function showRates() {
  const percent = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "–");
  const sum = (counts, key) => counts.reduce((total, own) => total + own[key], 0);
  const measures = selection.isBinary
    ? {
        Positives: ([, yes]) => yes.all.toLocaleString("en"),
        Sensitivity: ([, yes]) => percent(yes.right, yes.all),
        Specificity: ([no]) => percent(no.right, no.all),
        PPV: ([no, yes]) => percent(yes.right, yes.right + no.all - no.right),
      }
    : { Accuracy: (counts) => percent(sum(counts, "right"), sum(counts, "all")) };
  const column = groupColumn();
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = selection.rates(column).filter(([, counts]) => sum(counts, "all"));
  const cells = ([name, counts]) => [name, sum(counts, "all").toLocaleString("en"), ...Object.values(measures).map((of) => of(counts))];
  byId("rates").tHead.replaceChildren(row("th", [column?.name ?? "", "Images", ...Object.keys(measures)]));
  byId("rates").tBodies[0].replaceChildren(...rows.map((own) => row("td", cells(own))));
}

function showThreshold() {
  const { view, threshold } = selection;
  byId("operating").hidden = !selection.isBinary;
  if (document.activeElement !== byId("threshold")) byId("threshold").value = threshold;
  const below = view.rising.findIndex((n) => view.score[n] >= threshold);
  if (document.activeElement !== byId("slider")) byId("slider").value = below < 0 ? 1000 : (1000 * below) / view.rising.length;
}

function showCases() {
  const { view, cases } = selection;
  const pages = Math.max(1, Math.ceil(cases.length / PAGE));
  const page = Math.min(pages, Math.max(1, Number.parseInt(selection.query.get("page")) || 1));
  byId("count").textContent = `${cases.length.toLocaleString("en")} of ${view.image.length.toLocaleString("en")} cases`;
  if (selection.query.has(`by:${DATA.flips}`)) byId("count").append(". Not all cases were edited.");
  byId("page").textContent = `page ${page} of ${pages}`;
  byId("previous").onclick = () => change({ page: Math.max(1, page - 1) });
  byId("next").onclick = () => change({ page: Math.min(pages, page + 1) });
  const drawn = new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const tile = (n) => {
    const isWrong = view.label[n] >= 0 && view.label[n] !== selection.decision(n);
    const lines = [`${isWrong ? "✕ " : ""}${selection.outcome(n)}`, `${view.classes[view.label[n]] ?? "unknown"}, score ${view.score[n].toPrecision(3)}`];
    const image = DATA.folder ? element("img", { alt: "", decoding: "async" }) : `${DATA.paths[view.image[n]]}\n`;
    // The counts and rates are drawn first, and a tile that is gone by then loads nothing.
    drawn.then(() => (image.isConnected ? picturesOf(n) : [])).then(([first]) => first && (image.src = first.uri));
    const button = element("button", { className: isWrong ? "wrong" : "", onclick: () => showCase(n) }, image, lines.join("\n"));
    return element("li", {}, button);
  };
  byId("cases").replaceChildren(...cases.slice((page - 1) * PAGE, page * PAGE).map(tile));
}

async function showCase(n) {
  const { view } = selection;
  const [[, path], ...facts] = selection.facts(n);
  const flips = Object.keys(view.flips).filter((edit) => view.flips[edit].includes(n));
  if (flips.length) facts.push([DATA.flips, flips.join(", ")]);
  byId("path").textContent = path;
  byId("facts").replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]));
  byId("versions").replaceChildren();
  byId("case").showModal();
  const isShown = (picture) => !picture.model || (picture.model === view.model && picture.task === view.task);
  const figures = (await picturesOf(n)).filter(isShown).map((picture) => {
    const score = picture.caption ? picture.scores[view.model] : view.score[n];
    const caption = (picture.caption ?? "The image") + (typeof score === "number" ? `. Score ${score.toPrecision(3)}` : "");
    return element("figure", {}, element("img", { src: picture.uri, alt: caption }), element("figcaption", {}, caption));
  });
  byId("versions").replaceChildren(...figures);
}

function show(query) {
  selection = new Selection(query);
  history.replaceState(null, "", `#${query}`);
  showFilters();
  showThreshold();
  showRates();
  showCases();
}

function start() {
  const follow = () => show(new URLSearchParams(location.hash.slice(1)));
  window.onhashchange = follow;
  byId("threshold").oninput = (event) => event.target.value && change({ threshold: event.target.value });
  byId("slider").oninput = (event) => {
    const { rising, score } = selection.view;
    const place = Math.min(rising.length - 1, Math.floor((event.target.value / 1000) * rising.length));
    change({ threshold: score[rising[place]] });
  };
  byId("reset").onclick = () => change({ threshold: "" });
  byId("clear").onclick = () => show(new URLSearchParams({ model: selection.view.model, task: selection.view.task }));
  byId("export").onclick = () => {
    const href = URL.createObjectURL(new Blob(selection.csv(), { type: "text/csv" }));
    element("a", { href, download: "cases.csv" }).click();
    URL.revokeObjectURL(href);
  };
  follow();
}

if (DATA.views.length) start();
else document.querySelector("main").replaceChildren("No model was reviewed, so there are no cases. Add review to the study's audits.");
