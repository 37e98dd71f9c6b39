// Polls the daemon while the page can be seen. The history of the plots is kept here, not there.
import { diagram } from "./diagram.js";
import { html } from "./elements.js";
import { Output } from "./output.js";
import { plot } from "./plot.js";

const STATUS_MS = 1000, FRAMES_MS = 250, HISTORY_MS = 120000, TIMEOUT_MS = 5000;

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** One pipeline. */
class Card {
  constructor() {
    /** @type {Record<string, number>[]} */
    this.samples = [];
    /** @type {Output[]} */
    this.outputs = [];
    /** @type {number[]} */
    this.times = [];
    /** @type {any} */
    this.earlier = null;
    this.head = html("header");
    this.diagram = html("div", { class: "diagram" });
    this.fusion = html("ul", { class: "fusion", "aria-label": "Fused steps" });
    this.warnings = html("ul", { class: "warnings", "aria-label": "Warnings" });
    this.previews = html("div", { class: "outputs" });
    this.plots = html("div", { class: "plots" });
    this.element = html("section", {}, this.head, this.diagram, this.fusion, this.warnings, this.previews, this.plots);
  }

  /**
   * @param {any} pipeline its status
   * @param {number} ms the daemon's clock
   */
  update(pipeline, ms) {
    const { frames, latency_ms: latency, per_second: rates } = pipeline;
    const isSame = this.earlier && this.earlier.reloads === pipeline.reloads && this.earlier.frames.in <= frames.in;
    const earlier = isSame ? this.earlier : null;
    if (!earlier) this.makeOutputs(pipeline);

    // Stage times are over the frames since the last look, or if there were none, stay as they were.
    const done = pipeline.processed - (earlier?.processed ?? 0);
    /** @type {{ms: number}[]} */
    const stages = pipeline.stages;
    if (done > 0 || !earlier) this.times = stages.map((stage, i) => (stage.ms - (earlier?.stages[i].ms ?? 0)) / done);
    this.diagram.replaceChildren(diagram(pipeline, this.times));

    const last = this.samples.at(-1);
    /** @type {(key: string) => number} */
    const rate = (key) => (last ? (Math.max(frames[key] - last[`all ${key}`], 0) * 1e3) / (ms - last.ms) : 0);
    this.samples = this.samples.filter((sample) => sample.ms < ms && sample.ms >= ms - HISTORY_MS);
    this.samples.push({
      ms,
      in: rates.frames_in,
      out: rates.frames_out,
      median: latency?.median ?? NaN,
      "99%": latency?.p99 ?? NaN,
      dropped: rate("dropped"),
      failed: rate("failed"),
      "all dropped": frames.dropped,
      "all failed": frames.failed,
    });
    this.plots.replaceChildren(
      plot("Frames a second", ["in", "out"], this.samples),
      plot("Latency, ms", ["median", "99%"], this.samples),
      plot("Losses a second", ["dropped", "failed"], this.samples),
    );
    this.showHead(pipeline);
    this.showFusion(pipeline);
    this.showWarnings(pipeline);
    if (done > 0 || !earlier) this.earlier = pipeline;
  }

  /** @param {any} pipeline */
  makeOutputs(pipeline) {
    /** @type {string[]} */
    const names = pipeline.sinks.map((/** @type {any} */ sink) => sink.from[0].name);
    this.outputs = [...new Set(names)].map((name) => new Output(pipeline.name, names.indexOf(name), name));
    this.previews.replaceChildren(...this.outputs.map((output) => output.element));
  }

  /** @param {any} pipeline */
  showHead({ name, state, problem, queues, frames, missing }) {
    const waits = queues.some((/** @type {any} */ queue) => queue.awaits_consumer);
    const counts = { ...frames, missing: missing.frames };
    /** @type {(key: string, isLoss: boolean) => HTMLElement} */
    const count = (key, isLoss) => html("span", isLoss && counts[key] ? { class: "lossy" } : {}, `${counts[key]} ${key}`);
    this.head.replaceChildren(
      html("h2", {}, name),
      html("span", { class: `state ${state}` }, state),
      html("span", { class: "problem" }, problem ?? (waits ? "a sink waits for its consumer" : "")),
      html(
        "span",
        { class: "counts" },
        ...["in", "out", "pending"].map((key) => count(key, false)),
        ...["dropped", "failed", "missing"].map((key) => count(key, true)),
      ),
    );
  }

  /** @param {{fused: number[][], stages: {id: string}[]}} pipeline */
  showFusion({ fused, stages }) {
    const names = fused.map((step) => step.map((stage) => stages[stage].id).join(" + "));
    this.fusion.replaceChildren(...names.map((name) => html("li", {}, "Fused into one step: ", html("b", {}, name))));
  }

  /** @param {{warnings: {from: string, cause: string, message: string, count: number}[]}} pipeline */
  showWarnings({ warnings }) {
    this.warnings.replaceChildren(
      ...warnings.map(({ from, cause, message, count }) =>
        html("li", {}, html("b", {}, `${count} × ${cause}`), ` ${from}: ${message}`),
      ),
    );
  }
}

/** @type {Map<string, Card>} */
let cards = new Map();

/** @type {(path: string) => Promise<any>} */
async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @returns {Promise<void>} */
async function refreshStatus() {
  const status = await get("live/status").catch(() => null);
  find("#offline").hidden = Boolean(status);
  find("main").classList.toggle("stale", !status);
  if (!status) return;
  find("#device").textContent = `on ${status.device}: ${status.description}`;
  const earlier = cards;
  cards = new Map();
  for (const pipeline of status.pipelines) {
    const card = earlier.get(pipeline.name) ?? new Card();
    cards.set(pipeline.name, card);
    card.update(pipeline, status.clock_ms);
  }
  if (JSON.stringify([...cards.keys()]) !== JSON.stringify([...earlier.keys()]))
    find("main").replaceChildren(...[...cards.values()].map((card) => card.element));
}

/** @returns {Promise<void>} */
async function refreshFrames() {
  for (const output of [...cards.values()].flatMap((card) => card.outputs))
    if (output.isInView()) await output.show(await get(`live/frame?${new URLSearchParams(output.query)}`).catch(() => ({})));
}

/** @type {(refresh: () => Promise<void>, pause: number) => Promise<never>} */
async function repeat(refresh, pause) {
  for (;;) {
    if (!document.hidden) await refresh().catch(console.error);
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

repeat(refreshStatus, STATUS_MS);
repeat(refreshFrames, FRAMES_MS);
