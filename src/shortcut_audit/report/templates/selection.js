// Which cases a query selects, and their rates. A case is its position in a view: one model and task.
"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
const BINARY_OUTCOMES = ["true negative", "false positive", "false negative", "true positive"];
const MAPPED = "heat map";

class Selection {
  constructor(query) {
    const ofModel = DATA.views.filter((view) => view.model === query.get("model"));
    const views = ofModel.length ? ofModel : DATA.views;
    this.view = views.find((view) => view.task === query.get("task")) ?? views[0];
    this.query = query;
    this.isBinary = this.view.classes.length === 2;
    const threshold = Number.parseFloat(query.get("threshold"));
    this.threshold = Number.isFinite(threshold) ? threshold : this.view.threshold;
    this.ignored = [];
    this.filtered = this.filter();
    this.cases = this.sort(this.filtered.filter(this.outcomeTest()));
  }

  // The attributes and the slices, each with its levels and with a code for each case.
  get columns() {
    const view = this.view;
    const ofCases = (column) => ({ ...column, codes: view.image.map((n) => column.codes[n]) });
    return (view.columns ??= [...DATA.attributes.map(ofCases), ...view.slices]);
  }

  // The filters that a case either meets or not, each with its options' cases.
  get lists() {
    return { [DATA.flips]: this.view.flips, [MAPPED]: this.view.mapped.length ? { yes: this.view.mapped } : {} };
  }

  decision(n) {
    if (!this.isBinary) return this.view.decision[n];
    return Number(this.view.score[n] >= this.threshold * (1 - DATA.tolerance));
  }

  outcome(n) {
    const label = this.view.label[n];
    if (label < 0) return "no label";
    if (this.isBinary) return BINARY_OUTCOMES[2 * label + this.decision(n)];
    return label === this.decision(n) ? "right" : "wrong";
  }

  filter() {
    let cases = this.view.image.map((_, n) => n);
    for (const [key, level] of [...this.query]) {
      if (!key.startsWith("by:")) continue;
      const name = key.slice(3);
      // A finding on a quantity may name one of its finer bins.
      const column = this.columns.find((c) => (c.name === name || c.name.startsWith(`${name}, finer`)) && c.levels.includes(level));
      if (column) {
        const code = column.levels.indexOf(level);
        this.query.delete(key);
        this.query.set(`by:${column.name}`, level);
        cases = cases.filter((n) => column.codes[n] === code);
      } else if (Object.hasOwn(this.lists, name)) {
        const listed = new Set(Object.hasOwn(this.lists[name], level) ? this.lists[name][level] : []);
        cases = cases.filter((n) => listed.has(n));
      } else {
        this.ignored.push(`${name} ${level}`);
      }
    }
    return cases;
  }

  outcomeTest() {
    const { label, classes } = this.view;
    const tests = {
      class: (n, wanted) => label[n] === wanted,
      missed: (n, wanted) => label[n] === wanted && this.decision(n) !== wanted,
      "false alarm": (n, wanted) => label[n] >= 0 && label[n] !== wanted && this.decision(n) === wanted,
    };
    const asked = Object.entries(tests)
      .filter(([key]) => this.query.has(key))
      .map(([key, test]) => [test, classes.indexOf(this.query.get(key))]);
    const outcome = this.query.get("outcome");
    const isRight = (n) => label[n] === this.decision(n);
    const hasOutcome = { right: isRight, wrong: (n) => label[n] >= 0 && !isRight(n) }[outcome];
    const test = outcome ? (hasOutcome ?? ((n) => this.outcome(n) === outcome)) : () => true;
    return (n) => test(n) && asked.every(([ofClass, wanted]) => ofClass(n, wanted));
  }

  // Each order is computed once for a view, so that a filter only has to pick from it.
  sort(cases) {
    const { view } = this;
    view.rising ??= Array.from(view.score.keys()).sort((a, b) => view.score[a] - view.score[b]);
    const isKept = new Uint8Array(view.score.length);
    cases.forEach((n) => (isKept[n] = 1));
    const sorted = view.rising.filter((n) => isKept[n]);
    return this.query.get("sort") === "lowest score first" ? sorted : sorted.reverse();
  }

  // For all filtered images and then for each level: its name, and its counts by label and by hit.
  rates(column) {
    const names = ["All filtered", ...(column?.levels ?? [])];
    const counts = names.map(() => this.view.classes.map(() => ({ all: 0, right: 0 })));
    const add = (count, isRight) => {
      count.all += 1;
      if (isRight) count.right += 1;
    };
    this.filtered.forEach((n) => {
      const label = this.view.label[n];
      if (label < 0) return;
      const isRight = label === this.decision(n);
      add(counts[0][label], isRight);
      if (column?.codes[n] >= 0) add(counts[1 + column.codes[n]][label], isRight);
    });
    return names.map((name, row) => [name, counts[row]]);
  }

  facts(n) {
    const { view } = this;
    return [
      ["path", DATA.paths[view.image[n]]],
      ["model", view.model],
      ...(view.task ? [["task", view.task]] : []),
      ["label", view.classes[view.label[n]] ?? ""],
      ["score", view.score[n]],
      ...(this.isBinary ? [["threshold", this.threshold]] : []),
      ["predicted", view.classes[this.decision(n)]],
      ["outcome", this.outcome(n)],
      ...this.columns.map((column) => [column.name, column.levels[column.codes[n]] ?? ""]),
    ];
  }

  csv() {
    // A spreadsheet would run a text that starts like a formula.
    const guarded = (text) => text.replace(/^(?=[=@\t\r]|[+-](?![\d.]+$))/, "'");
    const cell = (value) => (typeof value === "string" ? `"${guarded(value).replaceAll('"', '""')}"` : value);
    const line = (values) => `${values.map(cell).join(",")}\r\n`;
    const rows = this.cases.map((n) => line(this.facts(n).map(([, value]) => value)));
    return ["\ufeff", line(this.facts(0).map(([name]) => name)), ...rows];
  }
}
