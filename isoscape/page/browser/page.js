// What the page shows, and what its controls do.

const ONE_SD = 0.158655253931457;
const REST_MILLISECONDS = 120, LONGEST_CREDIT = 70;

const element = (id) => document.getElementById(id);

function percent(share) {
  if (share > 0 && share < 0.001) return "less than 0.1%";
  return share < 1 && share > 0.999 ? "over 99.9%" : `${(100 * share).toFixed(1)}%`;
}

/** Some works have dozens of authors, so a long credit opens on a click. */
function folded(credit) {
  if (credit.length <= LONGEST_CREDIT) return credit;
  const [details, summary] = ["details", "summary"].map((it) => document.createElement(it));
  summary.append(`${credit.slice(0, LONGEST_CREDIT - 20)}…`);
  details.append(summary, credit);
  return details;
}

class MapPage {
  constructor(cells) {
    Object.assign(this, { cells, facts: cells.facts, view: new View(cells.facts), themes: {} });
    this.painter = new Painter(cells, this.view);
    this.listen();
    // The key settles its height first, or the map would be drawn twice.
    this.showKey(1);
    this.resize();
  }

  listen() {
    const tapped = (pixel) => this.choose(this.view.toDegrees(...pixel).map((it) => +it.toFixed(5)));
    const zoom = steer(element("map"), this.view, tapped, () => this.slide());
    element("closer").onclick = () => zoom(2);
    element("farther").onclick = () => zoom(0.5);
    element("whole").onclick = () => {
      this.view.showAll();
      this.draw();
    };
    element("layers").onchange = () => this.draw();
    element("save").onclick = () => this.save();
    this.onSubmit("measure", () => this.measure());
    this.onSubmit("locate", () => this.locate());
    // No answer may stand beside a field that says something else.
    element("measure").oninput = () => this.test && (this.forgetMeasurement(), this.draw());
    element("locate").oninput = () => this.place && (this.forgetPlace(), this.draw());
    element("sds").onchange = () => element("measure").requestSubmit();
    new ResizeObserver(() => setTimeout(() => this.resize())).observe(element("frame"));
  }

  onSubmit(form, act) {
    element(form).onsubmit = (event) => {
      event.preventDefault();
      element(`${form}-refusal`).textContent = "";
      try {
        act();
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        element(`${form}-refusal`).textContent = error.message;
        this.draw();
      }
    };
  }

  shown(value) {
    return value.toFixed(this.facts.quantity.decimals);
  }

  get theme() {
    const name = element("layers").elements.layer.value;
    return (this.themes[name] ??= this.makeTheme(name));
  }

  get marks() {
    const hatches = element("hatches").checked && this.theme !== this.themes.extrapolation;
    const land = this.facts.base.layers.find((it) => it.kind === "land");
    return { hatches, land, sites: element("sites")?.checked, place: this.place };
  }

  makeTheme(name) {
    const { cells } = this, { scales, colours, quantity: { symbol, unit, offset, step } } = this.facts;
    if (name === "extrapolation") {
      const labels = ["Like the sampled land", "Unlike the sampled land, or far from it"];
      const heading = "Where the map extrapolates";
      return { heading, labels, classes: cells.extrapolating, colours: [colours.rest, colours.warning] };
    }
    const isRatio = name === "ratio", scale = scales[name], classes = new Uint8Array(cells.count);
    const byCode = new Uint8Array(2 ** 16).map((_, code) => classOf(scale.breaks, isRatio * offset + step * code));
    const medians = cells.knots[cells.middle], lows = cells.knots[0], highs = cells.knots.at(-1);
    for (let cell = 0; cell < classes.length; cell++) {
      classes[cell] = byCode[isRatio ? medians[cell] : highs[cell] - lows[cell]];
    }
    const heading = (isRatio ? `Median ${symbol}` : `Width of the 95% range of ${symbol}`) + (unit && ` (${unit})`);
    const key = scale.breaks.length ? { breaks: scale.breaks, decimals: scale.decimals } : { labels: scale.labels };
    return { heading, classes, colours: scale.colours, ofSites: isRatio && scale, ...key };
  }

  forgetMeasurement() {
    const { layer } = element("layers").elements;
    if (layer.value === "compatible") layer.value = "ratio";
    element("compatible").disabled = true;
    element("share").textContent = "";
    this.test = null;
    this.describePlace();
  }

  forgetPlace() {
    this.place = null;
    this.describePlace();
  }

  measure() {
    this.forgetMeasurement();
    if (!element("value").value.trim()) return this.draw();
    const typed = ["value", "error", "sds"].map((it) => element(it).value);
    const { value, error, sd } = readMeasurement(...typed, this.facts.quantity);
    const kind = element("sds").selectedOptions[0].text;
    this.test = this.cells.test(value, sd);
    this.measured = `${value}${sd ? ` ± ${error.toLocaleString("en", { maximumFractionDigits: 10 })} (${kind})` : ""}`;
    this.themes.compatible = this.compatibleLand();
    element("share").textContent = this.themes.compatible.finding;
    element("compatible").disabled = false;
    element("layers").elements.layer.value = "compatible";
    this.describePlace();
    this.draw();
  }

  compatibleLand() {
    const { count, areas, extrapolating } = this.cells, { colours, km2 } = this.facts;
    const classes = new Uint8Array(count), test = this.test;
    let all = 0, fitting = 0, doubtful = 0;
    for (let cell = 0; cell < count; cell++) {
      const p = test(cell);
      all += areas[cell];
      if (!p) continue;
      classes[cell] = p < 2 * ONE_SD ? 1 : 2;
      fitting += areas[cell];
      doubtful += areas[cell] * extrapolating[cell];
    }
    const area = ((km2 * fitting) / all).toLocaleString("en", { maximumSignificantDigits: 3 });
    const finding = fitting
      ? `${this.measured} is compatible with ${percent(fitting / all)} of the map (${area} km²).` +
        (doubtful ? ` The map extrapolates on ${percent(doubtful / fitting)} of that land.` : "")
      : `${this.measured} is compatible with no place on this map.`;
    return {
      classes,
      finding,
      heading: `Where ${this.measured} is compatible`,
      labels: ["Not compatible", "Within the 95% range", "Within the 68% range"],
      colours: [colours.rest, colours.wide, colours.narrow],
    };
  }

  locate() {
    this.forgetPlace();
    const place = readPlace(element("lat").value, element("lon").value), { view } = this;
    if (this.cells.find(...place).cell >= 0 && !view.holds(view.toScreen(...place), 10)) {
      view.moveTo(view.projection.forward(...place), view.scale);
    }
    this.choose(place);
  }

  choose(place) {
    if (place.some(Number.isNaN)) return;
    this.place = place;
    [element("lon").value, element("lat").value] = place.map((it) => +it.toFixed(7));
    element("locate-refusal").textContent = "";
    this.describePlace();
    this.draw();
  }

  describePlace() {
    const { cells, place } = this, { cell, km } = place ? cells.find(...place) : { cell: -1 };
    const range = (tail) => [tail, 1 - tail].map((it) => this.shown(cells.quantile(cell, it))).join(" to ");
    const notes = [
      place && cell < 0 && "This place is off the map.",
      place && cell < 0 && cells.find(place[1], place[0]).cell >= 0 && "Are the latitude and longitude swapped?",
      cell >= 0 && km && `This place is just off the mapped land; these are the values ${km.toFixed(1)} km away.`,
      cells.extrapolating[cell] && "The map extrapolates here, so do not rely on this range.",
    ];
    element("note").textContent = notes.filter(Boolean).join(" ");
    element("hint").hidden = Boolean(place);
    element("ranges").hidden = cell < 0;
    element("verdict").textContent = cell >= 0 && this.test ? this.verdict(cell) : "";
    element("glance").textContent = cell >= 0 ? `95% range: ${range(cells.levels[0])}` : element("note").textContent;
    this.listSites(cell < 0 ? [] : cells.nearestSites(...place));
    if (cell < 0) return;
    element("median").textContent = this.shown(cells.quantile(cell, 0.5));
    element("range68").textContent = range(ONE_SD);
    element("range95").textContent = range(cells.levels[0]);
  }

  verdict(cell) {
    const p = this.test(cell);
    return p
      ? `${this.measured} is compatible with this place (p = ${p.toFixed(2)}).`
      : `${this.measured} is not compatible with this place (p < 0.05).`;
  }

  listSites(sites) {
    element("nearest").hidden = !sites.length;
    const body = element("nearest").tBodies[0];
    body.replaceChildren();
    for (const { km, value, credit } of sites) {
      const row = body.insertRow();
      for (const part of [km.toFixed(km < 100 ? 1 : 0), this.shown(value), folded(credit)]) {
        row.insertCell().append(part);
      }
    }
  }

  resize() {
    const { view } = this, { clientWidth: width, clientHeight: height } = element("frame");
    if (!width || !height || (width === view.width && height === view.height)) return;
    const isWhole = !view.matrix || view.scale <= view.farthest;
    Object.assign(view, { width, height });
    if (isWhole) view.showAll();
    else view.moveTo(view.centre, view.scale);
    this.draw();
  }

  draw() {
    clearTimeout(this.resting);
    const { view, theme, marks } = this, density = clamp(devicePixelRatio, 1, 2);
    this.painter.draw(canvasOf(view.width, view.height, density, element("map")), density, theme, marks);
    this.drawn = { back: view.back, density };
    this.showKey(density);
  }

  /** The key never shrinks, or the map would jump from one theme to the next. */
  showKey(density) {
    const { theme, marks } = this, key = element("key"), width = key.clientWidth;
    const height = Math.max(drawKey(canvasOf(1, 1, 1), width, theme, marks), key.clientHeight);
    key.style.height = `${height}px`;
    drawKey(canvasOf(width, height, density, key), width, theme, marks);
    key.setAttribute("aria-label", `Key: ${theme.heading}`);
  }

  /** A moving map is only slid, and is drawn anew when it rests. */
  slide() {
    const { view, drawn } = this, { back, density } = drawn;
    if (!drawn.copy) {
      drawn.copy = canvasOf(view.width, view.height, density).canvas;
      drawn.copy.getContext("2d").drawImage(element("map"), 0, 0, view.width, view.height);
    }
    const pen = canvasOf(view.width, view.height, density, element("map"));
    const { a, b, c, d, e, f } = view.matrix.multiply(back);
    pen.transform(a, b, c, d, e, f);
    pen.drawImage(drawn.copy, 0, 0, view.width, view.height);
    clearTimeout(this.resting);
    this.resting = setTimeout(() => this.draw(), REST_MILLISECONDS);
  }

  save() {
    const density = this.view.width < 700 ? 4 : 2, { width, height } = this.view;
    const pen = canvasOf(width, this.drawPicture(canvasOf(1, 1, 1)), density);
    Object.assign(pen, { fillStyle: "white" }).fillRect(0, 0, pen.canvas.width, pen.canvas.height);
    const map = canvasOf(width, height, density);
    this.painter.draw(map, density, this.theme, this.marks);
    this.drawPicture(pen, map.canvas);
    pen.canvas.toBlob((picture) => {
      const href = URL.createObjectURL(picture);
      Object.assign(document.createElement("a"), { href, download: "isoscape.png" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    });
  }

  /** The title, the map, its key and its credits. It gives their height. */
  drawPicture(pen, map) {
    const { width, height } = this.view, { theme } = this;
    const top = writeLines(pen, document.title, 8, width, { size: 18, weight: 600 }) + 6;
    if (map) pen.drawImage(map, 0, top, width, height);
    pen.translate(0, top + height);
    let y = drawKey(pen, width, theme, { ...this.marks, isSaved: true });
    if (theme.finding) {
      y = writeLines(pen, `${theme.finding} That is no proof of origin.`, y - 8, width, { size: 12 }) + 4;
    }
    const credit = `${element("resolution").textContent} ${this.facts.credit}`;
    return top + height + writeLines(pen, credit, y, width, { size: 10, colour: FAINT }) + 10;
  }
}

const [facts, packedCells] = await Promise.all([inflate("facts"), inflate("cells")]);
new MapPage(new Cells(JSON.parse(new TextDecoder().decode(facts)), packedCells));
element("waiting").remove();
performance.mark("ready");
