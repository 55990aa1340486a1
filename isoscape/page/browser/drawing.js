// The map and its key, on canvases. Lengths are in the page's pixels, whatever the screen's density.

const INK = "#1d2329", FAINT = "#56616c", MARK = "#e7298a";
const FONT = "system-ui, sans-serif";
const PIXELS_PER_MM = 96 / 25.4;
const TILE = 8;

function canvasOf(width, height, density, canvas = document.createElement("canvas")) {
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  const pen = canvas.getContext("2d");
  pen.setTransform(density, 0, 0, density, 0, 0);
  return Object.assign(pen, { lineJoin: "round", textBaseline: "middle" });
}

function write(pen, text, x, y, { size = 12, colour = INK, align = "left", weight = 400, halo } = {}) {
  Object.assign(pen, { font: `${weight} ${size}px ${FONT}`, textAlign: align, fillStyle: colour });
  if (halo) Object.assign(pen, { strokeStyle: "#ffffffe0", lineWidth: 3 }).strokeText(text, x, y);
  pen.fillText(text, x, y);
  return pen.measureText(text).width;
}

function dot(pen, x, y, radius, fill, edge, lineWidth) {
  Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineWidth });
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
}

/** A colour as an ImageData's four bytes. */
function pixelOf(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return (255 << 24) | (blue << 16) | (green << 8) | red;
}

/** Which of a scale's classes holds a value. A break belongs to the class below it. */
function classOf(breaks, value) {
  let found = 0;
  while (found < breaks.length && value > breaks[found] + 1e-9) found++;
  return found;
}

/** Hatches are a light line (1) beside a dark one (2), which show on any colour and are none. */
function stripe(diagonal) {
  return diagonal % 7 < 2 ? 1 + Math.floor(diagonal % 7) : 0;
}

function striped(colour, line) {
  if (!line) return colour;
  const half = (colour >>> 1) & 0x7f7f7f;
  return 0xff000000 | (half + (line === 1 ? 0x808080 : (half >>> 1) & 0x3f3f3f));
}

class Painter {
  constructor(cells, view) {
    Object.assign(this, { cells, view });
    const { base, sites } = cells.facts, { forward } = view.projection;
    this.layers = base.layers.map((layer) => ({ ...layer, paths: this.paths(layer, base) }));
    this.towns = base.towns.map(([name, lon, lat]) => [name, forward(lon, lat)]);
    this.sites = sites.map(([lon, lat, value]) => [value, forward(lon, lat)]);
  }

  /** A path for each zoom from which lines show. */
  paths(layer, { unitsPerDegree }) {
    const paths = new Map();
    for (const line of layer.lines) {
      if (!paths.has(line[0])) paths.set(line[0], new Path2D());
      const path = paths.get(line[0]);
      for (let at = 1, lon = 0, lat = 0; at < line.length; at += 2) {
        [lon, lat] = [lon + line[at], lat + line[at + 1]];
        const [x, y] = this.view.projection.forward(lon / unitsPerDegree, lat / unitsPerDegree);
        if (at === 1) path.moveTo(x, y);
        else path.lineTo(x, y);
      }
    }
    return paths;
  }

  /** What `make` gives, which is kept under its name until the view changes. */
  kept(name, density, make) {
    const key = `${this.view.matrix} ${this.view.width} ${this.view.height} ${density}`;
    if (this.key !== key) Object.assign(this, { key, parts: {} });
    return (this.parts[name] ??= make(canvasOf(this.view.width, this.view.height, density)));
  }

  /** The cell under each of the screen's pixels. */
  cellsShown({ width, height }, density) {
    const { cells, view } = this, numbers = new Int32Array(width * height).fill(-1);
    const position = (x, y) => cells.position(...view.toDegrees(x / density, y / density));
    const tile = TILE * Math.round(density);
    const corners = (y) => Array.from({ length: width / tile + 2 }, (_, at) => position(at * tile, y));
    for (let top = 0, above = corners(0), below; top < height; top += tile, above = below) {
      below = corners(top + tile);
      for (let left = 0, at = 0; left < width; left += tile, at++) {
        const [a, b, c, d] = [above[at], above[at + 1], below[at], below[at + 1]];
        if ([a, b, c, d].every((it) => Number.isNaN(it[0]))) continue;
        // A tile on the world's outline, or on a seam of the grid, is worked out pixel by pixel.
        const isEven = position(left + tile / 2, top + tile / 2).every(
          (it, axis) => Math.abs(4 * it - a[axis] - b[axis] - c[axis] - d[axis]) < 0.5);
        for (let y = top; y < Math.min(top + tile, height); y++) {
          const down = (y - top + 0.5) / tile, end = Math.min(left + tile, width);
          const row = a[0] + down * (c[0] - a[0]), rows = b[0] + down * (d[0] - b[0]) - row;
          const column = a[1] + down * (c[1] - a[1]), columns = b[1] + down * (d[1] - b[1]) - column;
          for (let x = left; x < end; x++) {
            const along = (x - left + 0.5) / tile;
            numbers[y * width + x] = isEven
              ? cells.at(row + along * rows, column + along * columns)
              : cells.at(...position(x + 0.5, y + 0.5));
          }
        }
      }
    }
    return numbers;
  }

  /** `theme` has each cell's class and the classes' colours; `marks` says what lies over them. */
  draw(pen, density, theme, marks) {
    const ground = this.kept("ground", density, (sheet) => this.ground(sheet, density));
    pen.putImageData(this.coloured(ground, density, theme, marks.hatches), 0, 0);
    const lines = this.kept("lines", density, (sheet) => {
      for (const layer of this.layers) if (layer.kind !== "land") this.drawLayer(sheet, layer);
      return sheet.canvas;
    });
    pen.drawImage(lines, 0, 0, lines.width / density, lines.height / density);
    if (marks.sites) this.drawSites(pen, theme.ofSites);
    this.drawTowns(pen);
    this.drawScaleBar(pen);
    if (marks.place) {
      const [x, y] = this.view.toScreen(...marks.place);
      dot(pen, x, y, 8, "#0000", "white", 5.5);
      dot(pen, x, y, 8, "#0000", MARK, 2.5);
    }
  }

  /** The pixels of the sea and the land, and the cell that covers each. */
  ground(pen, density) {
    Object.assign(pen, { fillStyle: "white" }).fillRect(0, 0, this.view.width + 1, this.view.height + 1);
    for (const layer of this.layers) if (layer.kind === "land") this.drawLayer(pen, layer);
    const image = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
    return { image, numbers: this.cellsShown(image, density) };
  }

  /** Every theme covers the same pixels, so the ground can be painted over again and again. */
  coloured({ image, numbers }, density, { classes, colours }, hatches) {
    const { width, height } = image, pixels = new Int32Array(image.data.buffer);
    const palette = Int32Array.from(colours, pixelOf), { extrapolating } = this.cells;
    const stripes = new Uint8Array(width + height).map((_, at) => hatches * stripe(at / density));
    for (let y = 0, at = 0; y < height; y++) {
      for (let x = 0; x < width; x++, at++) {
        const cell = numbers[at];
        if (cell >= 0) pixels[at] = striped(palette[classes[cell]], extrapolating[cell] * stripes[x + y]);
      }
    }
    return image;
  }

  drawLayer(pen, { paths, colour, width_mm: mm, halo }) {
    const zoom = Math.log2((2 * Math.PI * this.view.scale) / 256), shown = new Path2D();
    for (const [least, path] of paths) if (!least || least <= zoom + 0.5) shown.addPath(path, this.view.matrix);
    if (!mm) return Object.assign(pen, { fillStyle: colour }).fill(shown, "evenodd");
    const lineWidth = mm * PIXELS_PER_MM * clamp(zoom / 3.5, 0.7, 1.8);
    if (halo) Object.assign(pen, { strokeStyle: "#ffffff70", lineWidth: 2.6 * lineWidth }).stroke(shown);
    Object.assign(pen, { strokeStyle: colour, lineWidth }).stroke(shown);
  }

  drawSites(pen, scale) {
    const radius = clamp(3.6 * (0.8 / this.view.kmPerPixel) ** 0.3, 1.3, 4.5);
    for (const [value, point] of this.sites) {
      const pixel = this.view.fromPlane(...point);
      if (!this.view.holds(pixel, -radius)) continue;
      const fill = scale ? scale.colours[classOf(scale.breaks, value)] : "white";
      dot(pen, ...pixel, radius, fill, scale ? "white" : INK, radius / 3.5);
    }
  }

  /** The most important towns that have room. */
  drawTowns(pen) {
    const taken = [], most = (this.view.width * this.view.height) / 25000 + 3;
    for (const [name, point] of this.towns) {
      const [x, y] = this.view.fromPlane(...point), end = x + 7 * name.length + 5;
      if (!this.view.holds([x, y], 8) || end > this.view.width - (y < 140 ? 50 : 0)) continue;
      if (taken.some((it) => x < it.end + 20 && end > it.x - 20 && Math.abs(y - it.y) < 28)) continue;
      Object.assign(pen, { fillStyle: "white" }).fillRect(x - 3, y - 3, 6, 6);
      Object.assign(pen, { fillStyle: INK }).fillRect(x - 2, y - 2, 4, 4);
      write(pen, name, x + 6, y, { size: 11, halo: true });
      if (taken.push({ x, y, end }) >= most) return;
    }
  }

  drawScaleBar(pen) {
    const { view } = this, isWhole = view.closeness < 1, y = view.height - 14;
    const kmPerPixel = isWhole ? view.kmPerPixelOnEquator : view.kmPerPixel;
    const most = 110 * kmPerPixel;
    const km = Math.max(...[1, 2, 5].map((it) => it * 10 ** Math.floor(Math.log10(most / it))));
    Object.assign(pen, { fillStyle: "white" }).fillRect(11, y - 1, km / kmPerPixel + 2, 5);
    Object.assign(pen, { fillStyle: INK }).fillRect(12, y, km / kmPerPixel, 3);
    const label = `${km.toLocaleString("en")} km${isWhole ? " at the equator" : ""}`;
    write(pen, label, 12, y - 9, { size: 11, halo: true });
  }
}

/** Draw a theme's key at the origin, and give its height. */
function drawKey(pen, width, theme, marks) {
  write(pen, theme.heading, 12, 15, { size: 13, weight: 600 });
  const entries = (theme.labels ?? []).map((label, at) => [label, swatch(theme.colours[at])]).reverse();
  if (marks.land && !theme.breaks) entries.push(["Not mapped", swatch(marks.land.colour)]);
  if (marks.hatches) entries.push(["Extrapolation", hatchedSwatch]);
  const [fill, edge] = theme.ofSites ? [theme.colours[theme.colours.length >> 1], FAINT] : ["white", INK];
  if (marks.sites) entries.push(["Sampled site", (pen, x, y) => dot(pen, x + 9, y, 3.5, fill, edge, 1)]);
  if (marks.isSaved && marks.place) entries.push(["Chosen place", (pen, x, y) => dot(pen, x + 9, y, 6, "#0000", MARK, 2)]);
  let x = 12, y = 36;
  if (theme.breaks) x += drawColourBar(pen, Math.min(width - 24, 700), theme) + 20;
  for (const [label, drawSign] of entries) {
    const needed = 24 + Object.assign(pen, { font: `12px ${FONT}` }).measureText(label).width;
    if (x + needed > width - 8) [x, y] = [12, y + (theme.breaks && y === 36 ? 38 : 20)];
    drawSign(pen, x, y);
    x += write(pen, label, x + 23, y) + 40;
  }
  return Math.max(y + 16, 68);
}

function drawColourBar(pen, width, { colours, breaks, decimals }) {
  const step = width / colours.length, labels = breaks.map((it) => it.toFixed(decimals));
  const every = Math.ceil((6.5 * Math.max(...labels.map((it) => it.length)) + 6) / step);
  colours.forEach((colour, at) =>
    Object.assign(pen, { fillStyle: colour }).fillRect(12 + at * step, 29, step + 0.5, 13));
  labels.forEach((label, at) => {
    if (at % every) return;
    Object.assign(pen, { fillStyle: INK }).fillRect(11.5 + (at + 1) * step, 42, 1, 3);
    write(pen, label, 12 + (at + 1) * step, 53, { size: 11, align: "center" });
  });
  return width;
}

function swatch(colour) {
  return (pen, x, y) => {
    Object.assign(pen, { fillStyle: colour }).fillRect(x, y - 6, 18, 13);
    Object.assign(pen, { strokeStyle: "#0003", lineWidth: 1 }).strokeRect(x + 0.5, y - 5.5, 17, 12);
  };
}

function hatchedSwatch(pen, x, y) {
  swatch("#c9c9c9")(pen, x, y);
  for (let at = 0; at < 18 * 13; at++) {
    const across = at % 18, down = Math.floor(at / 18), line = stripe(across + down);
    if (!line) continue;
    Object.assign(pen, { fillStyle: line === 1 ? "white" : FAINT }).fillRect(x + across, y - 6 + down, 1, 1);
  }
}

/** Write a paragraph from a height down, and give the height beneath it. */
function writeLines(pen, text, y, width, style) {
  pen.font = `${style.weight ?? 400} ${style.size}px ${FONT}`;
  const lines = [""];
  for (const word of text.split(" ")) {
    if (lines.at(-1) && pen.measureText(lines.at(-1) + word).width > width - 24) lines.push("");
    lines[lines.length - 1] += `${word} `;
  }
  lines.forEach((line, at) => write(pen, line, 12, y + 1.4 * style.size * (at + 0.5), style));
  return y + 1.4 * style.size * lines.length;
}
