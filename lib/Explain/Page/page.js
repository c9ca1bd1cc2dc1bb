// Lays out the page, and links the lines of the source, the emitted code and the assembly.

const data = JSON.parse(byId("data").textContent);
const files = new Map(data.files);
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const keyOf = ([ file, line ]) => `${line}:${file}`;
const linesOf = (text) => text.replace(/\r?\n$/, "").split(/\r?\n/);

/** The assembler escapes a name's other bytes, so it is known by the plain characters at its end. */
function fileNamed(escaped) {
  const names = [...files.keys() ].map(baseName);
  const ending = escaped.replace(/^.*(\\\d{3}|\\.|\?)/, "");
  return names.find((name) => name === escaped) ??
         names.find((name) => /[^ -~]|["\\]/.test(name) && name.endsWith(ending));
}

/** The listing's lines, each with the places of the emitted code that it came from. */
function readAssembly(kernel) {
  const known = new Map();
  for (const places of kernel.emitted_places) {
    if (!places.length)
      continue;
    const mark = `${baseName(places[0][0])}:${places[0][1]}`;
    if (!known.has(mark))
      known.set(mark, new Map());
    for (const place of places)
      known.get(mark).set(keyOf(place), place);
  }
  const lines = [];
  let places = [];
  for (const text of linesOf(kernel.assembly)) {
    const mark = /^\t; (.*):(\d+)$/.exec(text);
    if (mark)
      places = [...(known.get(`${fileNamed(mark[1])}:${mark[2]}`)?.values() ?? []) ];
    else if (!text.includes(";DEBUG_VALUE"))
      lines.push({text, places : /^\s+[a-z@][\w.%!]*(\s|;|$)(?!:)/.test(text) ? places : []});
  }
  return lines;
}

/** Gives a function that marks a place of the source in all three panes. */
function drawCode(section, kernel) {
  const shown =
      new Set([ data.files[0][0], ...kernel.emitted_places.flat().map(([ file ]) => file) ]);
  const used = new Set(kernel.emitted_places.flat().map(keyOf));
  const costs =
      new Map((data.profile?.lines ??
               []).map((cost) => [`${baseName(cost.file)}:${cost.line}`, cost.time_share]));
  const source =
      [...shown ]
          .filter((file) => files.has(file))
          .flatMap(
              (file) => [{text : file, isHeading : true, places : []},
                         ...linesOf(files.get(file))
                             .map((text, i) => ({
                                    text,
                                    number : i + 1,
                                    share : costs.get(`${baseName(file)}:${i + 1}`),
                                    places : used.has(keyOf([ file, i + 1 ])) ? [ [ file, i + 1 ] ]
                                                                              : [],
                                    own : keyOf([ file, i + 1 ]),
                                  })),
  ]);
  const emitted =
      linesOf(kernel.emitted).map((text, i) => ({text, places : kernel.emitted_places[i] ?? []}));
  const assembly = readAssembly(kernel);
  const isAmd = data.is_amd;

  const panes = [
    [ "source", "Source", source ], [ "emitted", isAmd ? "HIP" : "CUDA", emitted ],
    [ "assembly", isAmd ? "Assembly" : "PTX", assembly ]
  ].map(([ id, title, lines ]) => {
    const box = element("div", {className : "pane", id, tabIndex : 0});
    lines.forEach((line, i) => {
      const className = line.isHeading ? "file" : line.places.length ? "linked" : "";
      line.node = box.appendChild(element("div", {className}, line.text));
      line.node.dataset.line = line.isHeading ? "" : line.number ?? i + 1;
      if (line.places.length)
        line.node.onclick = () => choose(line.places[0], box);
      if (line.share) {
        line.node.style.setProperty("--heat", percent(line.share));
        line.node.title = `${(100 * line.share).toFixed(1)}% of the waves' time`;
      }
    });
    return {box, lines, column : element("div", {}, element("h3", {}, title), box)};
  });
  section.append(
      paragraph("Click a line to mark what belongs to it, and again for the next stretch of it.",
                data.profile ? " The bars behind the line numbers are shares of the waves' time."
                             : ""),
      element("div", {className : "panes"}, panes.map((pane) => pane.column)));

  let current = null;
  function choose(place, clicked, preferred = /^/) {
    const key = keyOf(place), isRepeat = key === current;
    current = key;
    for (const {box, lines} of panes) {
      const marked = lines.filter(
          (line) => line.node.classList.toggle(
              "chosen", line.own === key || line.places.some((own) => keyOf(own) === key)));
      const later =
          isRepeat && marked.find((line) => line.node.offsetTop > box.scrollTop + box.clientHeight);
      const goal = later || marked.find((line) => preferred.test(line.text)) || marked[0];
      if (goal && box !== clicked)
        box.scrollTop = goal.node.offsetTop - box.clientHeight / 3;
    }
  }

  // Start at the matrix work, or else at the line that made the most instructions.
  const matrix = /mfma|mma/;
  const linked = (isAmd ? assembly : emitted).filter((line) => line.places.length);
  const tally = new Map();
  for (const {text, places} of linked)
    tally.set(keyOf(places[0]), (tally.get(keyOf(places[0])) ?? 0) + (matrix.test(text) ? 1000 : 1));
  const [busiest] = [...tally ].sort((a, b) => b[1] - a[1])[0] ?? [];
  if (busiest)
    choose(linked.find((line) => keyOf(line.places[0]) === busiest).places[0], null, matrix);
  return choose;
}

function drawChoices(section, kernel, choose) {
  const row = (tag, ...cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const rows = kernel.choices.map(({directive, reason, places : [ place ]}) => {
    const link =
        !place ? null
        : place[0] === "<schedule>"
            ? " (--schedule)"
            : element("a", {onclick : () => (choose(place), byId("code").scrollIntoView())},
                      ` (${baseName(place[0])}:${place[1]})`);
    return row("td", code(directive), [ reason, link ]);
  });
  section.append(
      element("table", {}, row("th", "Choice, as the directive that sets it", "Reason"), rows),
      paragraph("To override one, give it another value in ",
                code(`schedule ${kernel.report.kernel} on ${data.target} { ... }`), " or after ",
                code("--schedule"), "."));
}

function facts(pairs) {
  return element(
      "div", {className : "facts"},
      pairs.filter(Boolean).map(([ value, label ]) => element("div", {}, element("b", {}, value),
                                                              element("span", {}, label))));
}

function drawKernel(index) {
  const kernel = data.kernels[index], report = kernel.report;
  const number =
      data.profile?.launches.findIndex((launch) => data.persistent || launch.kernel === kernel.symbol) ?? -1;
  const launch = data.profile?.launches[number];
  const main = document.querySelector("main");
  main.replaceChildren(facts([
    launch && [ scaled(launch.estimated_seconds, "s"), "estimated by the simulator" ],
    launch?.flops > 0 &&
        [ `${Number(launch.estimated_tflops.toPrecision(3))} TFLOP/s`, "estimated" ],
    [ String(report.threads), "threads" ],
    report.vgprs !== null && [ String(report.vgprs + report.agprs), "registers in a lane" ],
    report.vgprs !== null && [ String(report.vgpr_spills), "spilled" ],
    [ `${Number((report.lds_bytes / 1024).toFixed(1))} KiB`, "shared memory" ],
    launch && [ String(launch.lds_conflict_cycles), "bank conflict cycles" ],
  ]));
  const sections = {};
  for (const [id, title] of [[ "code", "Code" ], [ "layouts", "Layouts" ],
                             [ "banks", "Shared memory banks" ], [ "grid", "Grid" ],
                             [ "timeline", "Waves" ], [ "roofline", "Roofline" ],
                             [ "choices", "Choices" ]])
    sections[id] = main.appendChild(element("section", {id}, element("h2", {}, title)));
  const lack = (id, why) => sections[id].append(paragraph(data.no_estimate ?? why));

  drawChoices(sections.choices, kernel, drawCode(sections.code, kernel));
  drawLayouts(sections.layouts, kernel);
  drawBanks(sections.banks, kernel);
  if (kernel.grid)
    drawGrid(sections.grid, kernel.grid, launch);
  else
    lack("grid",
         "The sizes alone do not say which workgroup takes which point, or the grid is empty.");
  if (launch) {
    drawTimeline(sections.timeline, data.timelines[number], launch);
    drawRoofline(sections.roofline, launch);
  } else {
    for (const id of ["timeline", "roofline"])
      lack(id, "This kernel was not launched.");
  }
}

function drawPage() {
  document.title = `${data.entry} on ${data.chip || data.target}`;
  const header = document.querySelector("header");
  header.append(
      element(
          "h1", {}, data.entry,
          element("span", {}, ` on ${data.chip ? `${data.chip} (${data.target})` : data.target}`)),
      paragraph([...data.sizes.map(([ name, value ]) => `${name} = ${value}`), data.producer ].join(
          " · ")));
  if (data.profile?.launches.length > 1)
    header.append(paragraph(`${data.profile.launches.length} launches, estimated at ${
        scaled(data.profile.estimated_seconds, "s")} in all.`));
  if (data.ranks > 1)
    header.append(paragraph(`Rank 0 of ${data.ranks}.`));
  if (data.persistent)
    header.append(paragraph(
        "This program is one persistent kernel. The estimates, the waves and the roofline are the ",
        "whole program's. The rest shows each kernel as it would be compiled and launched alone."));
  if (!data.kernels.length)
    return header.append(paragraph("It launches no kernel."));
  const names =
      data.kernels.map(({report}) => report.kernel + (report.when ? ` when ${report.when}` : ""));
  const [which, label] = menu("Kernel", names, () => drawKernel(which.value));
  if (names.length > 1)
    header.append(paragraph(label));
  drawKernel(0);
}

drawPage();
document.body.dataset.state = "drawn";
