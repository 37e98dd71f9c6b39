import { short, svg } from "./elements.js";

/**
 * @typedef {{stage: number, name: string}} Port the source is stage -1
 * @typedef {{name: string, detail: string, from: Port[], share?: number, column: number, row: number}} Box
 */

const HEIGHT = 48, ACROSS = 36, DOWN = 18, LETTER = 7, MOST_LETTERS = 38;

/**
 * Each box goes after its inputs, and in its first input's row if that is free. A row is kept clear
 * back to that input, so that the edge passes behind no box.
 * @param {Box[]} boxes the source first
 */
function place(boxes) {
  const taken = new Set(["0 0"]);
  for (const box of boxes.slice(1)) {
    const inputs = box.from.map((port) => boxes[port.stage + 1]);
    box.column = 1 + Math.max(...inputs.map((input) => input.column));
    const first = 1 + Math.min(...inputs.map((input) => input.column));
    const cells = () => Array.from({ length: box.column - first + 1 }, (_, i) => `${first + i} ${box.row}`);
    for (box.row = inputs[0].row; cells().some((cell) => taken.has(cell)); ) box.row++;
    cells().forEach((cell) => taken.add(cell));
  }
}

/** @type {(text: string) => string} */
const clipped = (text) => (text.length > MOST_LETTERS ? `…${text.slice(1 - MOST_LETTERS)}` : text);

/**
 * @param {any} pipeline its status
 * @param {number[]} times each stage's, in ms for a frame
 * @returns {SVGElement}
 */
export function diagram(pipeline, times) {
  const total = times.reduce((sum, ms) => sum + (ms || 0), 0);
  /** @type {(end: any) => object} */
  const end = ({ type, where, from }) => ({ name: type, detail: where ?? "", from: from ?? [] });
  /** @type {(...stages: number[]) => string} " fused" if one fused step has them all */
  const fusion = (...stages) =>
    pipeline.fused.some((/** @type {number[]} */ step) => stages.every((stage) => step.includes(stage))) ? " fused" : "";
  /** @type {Box[]} */
  const boxes = [
    end(pipeline.source),
    ...times.map((ms, i) => {
      const { id, from, filtered } = pipeline.stages[i];
      const detail = `${short(ms)} ms${filtered ? ` · ${filtered} filtered` : ""}`;
      return { name: id, detail, from, share: ms / total || 0 };
    }),
    ...pipeline.sinks.map(end),
  ].map((box) => ({ ...box, column: 0, row: 0 }));
  place(boxes);

  /** @type {number[]} */
  const widths = [];
  for (const { column, name, detail } of boxes) {
    const letters = Math.max(clipped(name).length * 1.2, clipped(detail).length * 0.92, 12);
    widths[column] = Math.max(widths[column] ?? 0, 20 + LETTER * letters);
  }
  /** @type {(column: number) => number} */
  const left = (column) => widths.slice(0, column).reduce((x, width) => x + width + ACROSS, 1);
  /** @type {(box: Box) => number} */
  const top = (box) => 1 + box.row * (HEIGHT + DOWN);

  const edges = boxes.flatMap((box, i) =>
    box.from.flatMap(({ stage, name }) => {
      const input = boxes[stage + 1], start = left(input.column + 1) - ACROSS, stop = left(box.column);
      const [y0, y1] = [top(input) + HEIGHT / 2, top(box) + HEIGHT / 2];
      const d = `M${start},${y0}c20,0 8,${y1 - y0} ${ACROSS - 7},${y1 - y0}H${stop - 7}`;
      return [
        svg("path", { class: `edge${fusion(stage, i - 1)}`, d }, svg("title", {}, name)),
        svg("path", { class: `arrow${fusion(stage, i - 1)}`, d: `M${stop},${y1}l-8,-4v8z` }),
      ];
    }),
  );
  const drawn = boxes.map((box, i) =>
    svg(
      "g",
      { class: box.share === undefined ? "end" : "stage", transform: `translate(${left(box.column)},${top(box)})` },
      svg("title", {}, `${box.name} ${box.detail}`),
      svg("rect", { class: `box${fusion(i - 1)}`, width: widths[box.column], height: HEIGHT, rx: 6 }),
      svg("rect", { class: "share", x: 10, y: HEIGHT - 8, width: (box.share ?? 0) * (widths[box.column] - 20), height: 3 }),
      svg("text", { class: "name", x: 10, y: 18 }, clipped(box.name)),
      svg("text", { class: "detail", x: 10, y: 34 }, clipped(box.detail)),
    ),
  );
  const size = { width: left(widths.length) - ACROSS + 1, height: Math.max(...boxes.map(top)) + HEIGHT + 1 };
  return svg("svg", { ...size, role: "img", "aria-label": "The pipeline's stages" }, ...edges, ...drawn);
}
