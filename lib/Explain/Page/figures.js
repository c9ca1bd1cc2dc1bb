// The page's figures. Each `draw...` fills a section from one kernel's data.
// Text from the data reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat())
    if (child !== null)
      made.append(child);
  return made;
}

const paragraph = (...children) => element("p", {}, ...children);
const code = (text) => element("code", {}, text);
const percent = (share) => `${Math.round(100 * share)}%`;
const countOf = (digits) => digits.reduce((count, [, extent ]) => count * extent, 1);
const range = (count) => Array.from({length : count}, (_, i) => i);

/** Three significant digits and an SI prefix. */
function scaled(value, unit) {
  const step =
      value > 0 ? Math.max(-3, Math.min(5, Math.floor(Math.log10(value * 1.0005) / 3))) : 0;
  const prefix = [ "n", "µ", "m", "", "k", "M", "G", "T", "P" ][step + 3];
  return `${Number((value / 1000 ** step).toPrecision(3))} ${prefix}${unit}`;
}

/** A menu, whose `value` is an index into `labels`. */
function menu(title, labels, onchange, chosen = 0) {
  const select =
      element("select", {onchange}, labels.map((text, value) => element("option", {value}, text)));
  select.value = chosen;
  return [ select, element("label", {}, `${title} `, select) ];
}

const hue = (index, count, light = 72) => `hsl(${(360 * index) / count} 62% ${light}%)`;

function legend(entries) {
  return element("div", {className : "legend"}, entries.map(([ colour, text ]) => {
    const swatch = element("i");
    swatch.style.background = colour;
    return element("span", {}, swatch, text);
  }));
}

/** Adds a canvas as wide as `parent`. `describe(x, y)` gives the text shown under the pointer. */
function addCanvas(parent, height, describe) {
  const canvas = parent.appendChild(element("canvas"));
  const style = getComputedStyle(parent);
  const width = Math.max(120, parent.clientWidth - parseFloat(style.paddingLeft) -
                                  parseFloat(style.paddingRight));
  const scale = window.devicePixelRatio || 1;
  Object.assign(canvas, {width : width * scale, height : height * scale});
  canvas.style.width = `${width}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  Object.assign(pen, {font : "10px sans-serif", textBaseline : "middle"});
  const tip = byId("tip");
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.onmousemove = (event) => {
    tip.textContent = describe?.(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  };
  return {pen, width, canvas};
}

function write(pen, text, x, y, align = "left", colour = "#5f6b7c") {
  Object.assign(pen, {fillStyle : colour, textAlign : align});
  pen.fillText(text, x, y);
}

/** A table of cells. `cell(row, column)` gives `{colour, label, tip}`, or nothing for a gap. */
function drawCells(parent, rows, columns, tallest, cell) {
  const height = Math.min(tallest, rows * 26);
  const {pen, width} =
      addCanvas(parent, height,
                (x, y) => y < height && x < columns * across
                              ? cell(Math.floor(y / down), Math.floor(x / across))?.tip
                              : "");
  const across = Math.min(width / columns, 60), down = height / rows;
  const gap = Math.min(across, down) >= 5 ? 1 : 0;
  pen.font = "9px sans-serif";
  for (let row = 0; row < rows; ++row)
    for (let column = 0; column < columns; ++column) {
      const {colour, label} = cell(row, column) ?? {};
      if (!colour)
        continue;
      const x = Math.round(column * across), y = Math.round(row * down);
      pen.fillStyle = colour;
      pen.fillRect(x, y, Math.round((column + 1) * across) - x - gap,
                   Math.round((row + 1) * down) - y - gap);
      if (label !== undefined && down >= 11 && pen.measureText(label).width < across - 1)
        write(pen, label, x + across / 2, y + down / 2, "center", "#1d2430");
    }
}

/** The index made of `digits` that holds a position: the lowest, where several hold copies. */
function indexOf(digits, position) {
  let index = 0, place = 1;
  for (const [axis, extent, stride] of digits) {
    if (axis)
      index += (Math.floor((position[axis] ?? 0) / stride) % extent) * place;
    place *= extent;
  }
  return index;
}

const extentOf = (digits, axis) => countOf(digits.filter(([ own ]) => own === axis));

function drawLayouts(section, kernel) {
  if (!kernel.tiles.length)
    return section.append(paragraph("This kernel keeps no tile in registers."));
  const name = (axis) => kernel.axes[axis] ?? axis;
  const labels = kernel.tiles.map(
      (t) => `${t.name}: ${t.element}[${t.axes.map(name).join(", ")}], ${t.origin}`);
  const sum = kernel.tiles.findIndex((tile) => tile.origin.startsWith("the sum"));
  const [which, whichLabel] = menu("Tile", labels, draw, Math.max(sum, 0));
  const [by, byLabel] = menu("Colour by", [ "lane", "register", "wave" ], draw);
  const [view, viewLabel] = menu("Show", [ "the first corner", "the whole tile" ], draw);
  const figure = element("div");
  section.append(element("div", {}, whichLabel), byLabel, viewLabel, figure);
  draw();

  function draw() {
    const tile = kernel.tiles[which.value];
    const all = [...tile.registers, ...tile.lanes, ...tile.waves ];
    // The two longest axes; the one that a lane's first registers run along goes across.
    const [first, second] = [...tile.axes ].sort((a, b) => extentOf(all, b) - extentOf(all, a));
    const along = all.find(([ axis ]) => axis && (axis === first || axis === second))?.[0] ?? first;
    const down = along === first ? second : first;
    const [length, height] = [ extentOf(all, along), down ? extentOf(all, down) : 1 ];
    const whole = view.value === "1";
    // One axis is folded into rows.
    const fold = whole ? 128 : 32;
    const columns = Math.min(length, down && whole ? 512 : fold);
    const rows = Math.min(down ? height : Math.ceil(length / fold), whole ? 512 : 16);
    const parts = [ tile.lanes, tile.registers, tile.waves ];
    figure.replaceChildren();
    drawCells(figure, rows, columns, 208, (row, column) => {
      const position = down ? {[down] : row, [along] : column} : {[along] : row * fold + column};
      if (position[along] >= length)
        return null;
      const indices = parts.map((digits) => indexOf(digits, position));
      const index = indices[by.value], count = countOf(parts[by.value]);
      return {
        colour : hue(index % 16, Math.min(count, 16), 82 - 7 * (Math.floor(index / 16) % 4)),
        label : index,
        get tip() {
          const where = Object.entries(position).map(([ axis, at ]) => `${name(axis)} = ${at}`);
          return `${where.join(", ")}\nwave ${indices[2]}, lane ${indices[0]}, register ${
              indices[1]}`;
        },
      };
    });
    const copies = countOf(all.filter(([ axis ]) => !axis));
    figure.append(
        paragraph(`${name(along)} runs across (${
                      down ? columns : Math.min(length, rows * fold)} of ${length})`,
                  down ? `, and ${name(down)} down (${rows} of ${height})` : "",
                  tile.axes.length > 2 ? ", at 0 of the other axes" : "",
                  `. A lane holds ${countOf(tile.registers)} elements`,
                  copies > 1 ? `, and ${copies} threads hold each; the first is shown.` : "."),
        paragraph(code(tile.text)));
  }
}

function drawBanks(section, kernel) {
  const buffers = kernel.buffers;
  if (!buffers.length)
    return section.append(paragraph("This kernel keeps no tile in shared memory."));
  const views = buffers.flatMap((buffer) => (buffer.accesses.length ? buffer.accesses : [
                                              null
                                            ]).map((access) => ({buffer, access})));
  const labels =
      views.map(({buffer, access}) => `${buffer.name || "exchange"}: ${
                    access ? `${access.writes ? "write" : "read"} of ${access.bytes} bytes`
                           : "used by the hardware itself"}`);
  const worst = views.reduce(
      (best, {access}, i) =>
          ((access?.degrees[0] ?? 0) > (views[best].access?.degrees[0] ?? 0) ? i : best),
      0);
  const [which, whichLabel] = menu("Buffer", labels, draw, worst);
  const figure = element("div");
  section.append(whichLabel, figure);
  draw();

  /** The lanes that are served together, stacked on the banks that they need. */
  function drawPhase(side, access, offsets) {
    const stacks = range(access.banks).map(() => new Map());
    offsets.forEach((offset, i) => {
      for (let word = Math.floor(offset / 4); word * 4 < offset + access.bytes; ++word)
        if (!stacks[word % access.banks].has(word))
          stacks[word % access.banks].set(word, i);
    });
    const columns = stacks.map((stack) => [...stack]);
    const rows = Math.max(...access.degrees, ...columns.map((column) => column.length));
    drawCells(side, rows, access.banks, 72, (row, bank) => {
      const [word, i] = columns[bank][rows - 1 - row] ?? [];
      if (word === undefined)
        return {colour : "#eef0f4"};
      return {
        colour : hue(i, offsets.length, 62),
        tip : `bank ${bank}: lane ${access.lanes[i]}, byte ${4 * word}`
      };
    });
  }

  /** The tile's first rows, in pieces of 16 bytes, by the bank where each starts. */
  function drawRows(side, buffer, swizzle, banks) {
    const major = buffer.digits[0]?.[0];
    const run = buffer.digits.findIndex(([ axis ]) => axis !== major);
    const rowBytes =
        countOf(run < 0 ? buffer.digits : buffer.digits.slice(0, run)) * buffer.element_bytes;
    const piece = Math.min(16, rowBytes);
    const rows = Math.min(16, (countOf(buffer.digits) * buffer.element_bytes) / rowBytes);
    drawCells(side, rows, Math.min(16, Math.floor(rowBytes / piece)), 176, (row, column) => {
      const plain = (row * rowBytes + column * piece) / buffer.element_bytes;
      const byte =
          swizzle.reduce((at, flips, bit) => ((plain >> bit) & 1 ? at ^ flips : at), plain) *
          buffer.element_bytes;
      const bank = Math.floor(byte / 4) % banks;
      return {
        colour : hue(bank, banks, 78),
        label : bank,
        tip : `row ${row}, piece ${column}: byte ${byte}, bank ${bank}`
      };
    });
  }

  function draw() {
    const {buffer, access} = views[which.value];
    const sides = [ element("div"), element("div") ];
    figure.replaceChildren(element("div", {className : "pair"}, sides));
    sides.forEach((side, swizzled) => {
      const degree = access?.degrees[swizzled];
      const verdict = !access ? "" : degree > 1 ? `: ${degree}-way conflict` : ": no conflict";
      side.append(element("h3", {}, `${swizzled ? "Swizzled" : "Plain"}${verdict}`));
      if (access)
        drawPhase(side, access, access.offsets[swizzled]);
      drawRows(side, buffer, swizzled ? buffer.swizzle : [], access?.banks ?? 32);
    });
    figure.append(
        paragraph(access ? `Above, the ${access.lanes.length} lanes of one phase, stacked on ${
                               access.banks} banks. Below, the`
                         : "The",
                  ` bank of each piece of the first rows. ${buffer.slots} × ${
                      countOf(buffer.digits) * buffer.element_bytes} bytes of`,
                  ` ${buffer.element}, filled by ${buffer.filled_by}.`,
                  buffer.fixed                   ? " The hardware dictates this swizzle."
                  : buffer.swizzle.some(Boolean) ? ""
                                                 : " It has no swizzle."));
  }
}

const activityColours = new Map([
  [ "matrix", "#2f6fd0" ],
  [ "vector", "#3fae7c" ],
  [ "scalar", "#a9d66f" ],
  [ "LDS", "#a66bd3" ],
  [ "memory", "#f0a13c" ],
  [ "waiting for memory", "#e2574c" ],
  [ "waiting for LDS", "#eeb3d9" ],
  [ "at barriers", "#d5dae2" ],
]);

function drawTimeline(section, timeline, launch) {
  const {waves, words, intervals} = timeline;
  if (!intervals.length)
    return section.append(paragraph("No wave ran."));
  const start = intervals[0][2];
  const length =
      intervals.reduce((end, [, , begin, duration ]) => Math.max(end, begin + duration), 0) -
          start ||
      1;
  const colourOf = (activity) => activityColours.get(activity) ?? "#888";
  const zoom = element("input", {type : "range", min : 0, max : 10, step : 0.1, oninput : draw});
  zoom.value = Math.max(0, Math.log2(intervals.length / waves.length / 150));
  const pan = element(
      "input", {type : "range", min : 0, max : 1, step : 0.001, value : 0.5, oninput : draw});
  const figure = element("div");
  section.append(
      element("label", {}, "Zoom ", zoom), element("label", {}, "Move ", pan), figure,
      legend(
          Object.entries(launch.wave_time)
              .filter(([, share ]) => share >= 0.005)
              .map(([ activity, share ]) => [colourOf(activity), `${activity} ${percent(share)}`])),
      paragraph(`The first ${
          scaled(length / 1e9,
                 "s")} of one compute unit. Waves on one SIMD are next to each other.`));
  draw();

  function draw() {
    const order = range(waves.length).sort((a, b) => waves[a].localeCompare(waves[b], "en", {
      numeric : true
    }));
    const span = length / 2 ** zoom.value, from = start + pan.value * (length - span);
    const left = 130, tall = Math.max(10, Math.min(22, 176 / waves.length));
    figure.replaceChildren();
    const {pen, width} = addCanvas(figure, waves.length * tall + 16, (x, y) => {
      const time = from + ((x - left) / (width - left)) * span, own = order[Math.floor(y / tall)];
      const found = intervals.find(([ wave, , begin, duration ]) =>
                                       wave === own && begin <= time && time < begin + duration);
      return found && x >= left ? `${words[found[1]]}, ${found[3]} ns\n${words[found[4]]}` : "";
    });
    const xOf = (time) => left + Math.max(0, ((time - from) / span) * (width - left));
    for (const [wave, activity, begin, duration] of intervals) {
      if (begin + duration < from || begin > from + span)
        continue;
      pen.fillStyle = colourOf(words[activity]);
      pen.fillRect(xOf(begin), order.indexOf(wave) * tall, xOf(begin + duration) - xOf(begin),
                   tall - 2);
    }
    order.forEach((wave, row) => write(pen, waves[wave], 0, (row + 0.5) * tall));
    for (const [share, align] of [[ 0, "left" ], [ 0.5, "center" ], [ 1, "right" ]])
      write(pen, `${((from - start + share * span) / 1e3).toFixed(2)} µs`, xOf(from + share * span),
            waves.length * tall + 8, align);
  }
}

function drawGrid(section, grid, launch) {
  const {names, counts, indices, residents, chiplets} = grid;
  const points = indices[0].length, total = counts.reduce((a, b) => a * b);
  const fold = 64, last = names.length - 1;
  // The last index runs across, and all the others down.
  const placeOf = (point) => {
    const index = indices.map((values) => values[point]);
    if (!last)
      return [ Math.floor(index[0] / fold), index[0] % fold ];
    return [
      index.slice(0, last).reduce((row, at, dim) => row * counts[dim] + at, 0), index[last]
    ];
  };
  const places = range(points).map(placeOf);
  const rows = [...new Set(places.map(([ row ]) => row)) ].sort((a, b) => a - b).slice(0, 256);
  const columns =
      [...new Set(places.map(([, column ]) => column)) ].sort((a, b) => a - b).slice(0, 256);
  const pointAt = new Map(places.map((place, point) => [String(place), point]));
  const chipletOf = (point) => (residents ? point % residents : point) % chiplets;
  drawCells(section, rows.length, columns.length, 232, (row, column) => {
    const point = pointAt.get(`${rows[row]},${columns[column]}`);
    if (point === undefined)
      return null;
    const where = names.map((name, dim) => `${name} #${indices[dim][point]}`).join(", ");
    return {
      colour : hue(chipletOf(point), Math.max(chiplets, 1.7), 80 - (28 * point) / points),
      label : point,
      tip : `${where}\nworkgroup ${residents ? point % residents : point}${
          chiplets > 1 ? `, on chiplet ${chipletOf(point)}` : ""}`,
    };
  });
  if (chiplets > 1)
    section.append(
        legend(range(chiplets).map((i) => [hue(i, chiplets, 66), `${i ? "" : "chiplet "}${i}`])));
  const isCut = rows.length * columns.length < total;
  section.append(
      paragraph(`${names.map((name, dim) => `${name}: ${counts[dim]}`).join(", ")}. ${
                    names[last]} runs across; darker starts later.`,
                isCut ? ` Only a part of the ${total} points is drawn.` : "",
                residents ? ` ${residents} resident workgroups take the points in turn.` : ""));
  if (launch)
    section.append(
        paragraph("Reads that hit: ",
                  element("b", {},
                          `L1 ${percent(launch.l1_hit_rate)}, L2 ${
                              percent(launch.l2_hit_rate)}, LLC ${percent(launch.llc_hit_rate)}`),
                  "."));
}

function drawRoofline(section, launch) {
  const bandwidth = launch.peak_hbm_bytes_per_second;
  const rate = launch.hbm_bytes / launch.estimated_seconds;
  const verdict = paragraph(
      `${percent(launch.roofline_fraction)} of the roofline's speed, with ${scaled(rate, "B/s")}`,
      ` of the memory's ${scaled(bandwidth, "B/s")}. The limit: `, element("b", {}, launch.limit),
      ".");
  if (!launch.roofline_svg) {
    const {pen, width} = addCanvas(section, 22);
    for (const [colour, share] of [[ "#eef0f4", 1 ], [ "#2f6fd0", rate / bandwidth ]]) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, width * share, 22);
    }
    return section.append(
        paragraph(
            "Without matrix instructions the roof is the memory's bandwidth, which is the whole bar."),
        verdict);
  }
  const src = `data:image/svg+xml,${encodeURIComponent(launch.roofline_svg)}`;
  section.append(element("img", {src, alt : "The launch under its chip's roofline"}), verdict);
}
