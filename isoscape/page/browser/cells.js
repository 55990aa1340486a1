// The map's cells: unpacking them, finding the one at a place, and reading its quantiles.

const RADIANS = Math.PI / 180;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** A longitude within half a turn of another. */
const near = (lon, centre) => lon - 360 * Math.round((lon - centre) / 360);

async function inflate(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

function countBits(word) {
  word -= (word >>> 1) & 0x55555555;
  word = (word & 0x33333333) + ((word >>> 2) & 0x33333333);
  return Math.imul((word + (word >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** The first of the four nodes around a position, and their weights in a cubic. */
function cubic(position, nodes) {
  const first = clamp(Math.floor(position) - 1, 0, nodes - 4);
  const a = position - first, b = a - 1, c = a - 2, d = a - 3;
  return [first, [(-b * c * d) / 6, (a * c * d) / 2, (-a * b * d) / 2, (a * b * c) / 6]];
}

class Cells {
  /** `packed` is as `_packed` in job.py wrote it. */
  constructor(facts, packed) {
    Object.assign(this, { facts, count: facts.count, levels: facts.levels });
    [this.rows, this.columns] = facts.shape;
    this.mapped = new Int32Array(packed, 0, Math.ceil((this.rows * this.columns) / 32));
    this.before = new Int32Array(this.mapped.length);
    for (let word = 1; word < this.mapped.length; word++) {
      this.before[word] = this.before[word - 1] + countBits(this.mapped[word - 1]);
    }
    const bytes = new Uint8Array(packed, this.mapped.byteLength);
    this.knots = [];
    for (const knot of this.levels.keys()) this.knots.push(this.plane(bytes, knot, this.knots.at(-1)));
    this.areas = this.plane(bytes, this.levels.length);
    this.extrapolating = this.plane(bytes, this.levels.length + 1);
    this.middle = this.levels.length >> 1;
    const numbers = (nodes) => Float64Array.from(nodes, (it) => it ?? NaN);
    this.nodes = [numbers(facts.mesh.rows), numbers(facts.mesh.columns)];
  }

  plane(bytes, number, base = new Uint16Array(this.count)) {
    const low = bytes.subarray(number * this.count), high = low.subarray(bytes.length / 2);
    const values = new Uint16Array(this.count);
    for (let cell = 0, sum = 0; cell < values.length; cell++) {
      const folded = low[cell] | (high[cell] << 8);
      sum = (sum + ((folded >> 1) ^ -(folded & 1))) & 0xffff;
      values[cell] = sum + base[cell];
    }
    return values;
  }

  /** A place's row and column as fractions; NaN far from the grid. */
  position(lon, lat) {
    const { bounds: [west, south, east, north], shape: [down, across] } = this.facts.mesh;
    const x = (near(lon, (west + east) / 2) - west) / (east - west);
    const y = (lat - south) / (north - south);
    if (!(Math.max(Math.abs(x - 0.5), Math.abs(y - 0.5)) < 0.500001)) return [NaN, NaN];
    const [top, ofRows] = cubic(y * (down - 1), down);
    const [left, ofColumns] = cubic(x * (across - 1), across);
    const [rows, columns] = this.nodes;
    let row = 0, column = 0;
    for (let at = 0; at < 16; at++) {
      const node = (top + (at >> 2)) * across + left + (at & 3);
      const weight = ofRows[at >> 2] * ofColumns[at & 3];
      row += weight * rows[node];
      column += weight * columns[node];
    }
    return [row, column];
  }

  holds(row, column) {
    return row >= 0 && row < this.rows && column >= 0 && column < this.columns;
  }

  /** The number of the mapped cell at a position, or -1. */
  at(row, column) {
    if (!this.holds(row, column)) return -1;
    const place = (row | 0) * this.columns + (column | 0);
    const word = this.mapped[place >> 5], bit = 1 << (place & 31);
    return word & bit ? this.before[place >> 5] + countBits(word & (bit - 1)) : -1;
  }

  /** As in `isoscape local`, a place just off the shore takes the nearest cell. */
  find(lon, lat) {
    // A typed place often lies on the very edge of a cell in degrees, and then belongs to the next.
    const [row, column] = this.position(lon, lat).map((it) => it + 1e-5);
    if (!this.holds(row, column)) return { cell: -1 };
    if (this.at(row, column) >= 0) return { cell: this.at(row, column), km: 0 };
    const step = 1e-3, km = step * RADIANS * this.facts.earthKm, wide = km * Math.cos(lat * RADIANS);
    const here = this.position(lon, lat);
    const east = this.position(lon + step, lat).map((it, axis) => (it - here[axis]) / wide);
    const north = this.position(lon, lat + step).map((it, axis) => (it - here[axis]) / km);
    const toGround = new DOMMatrix([...east, ...north, 0, 0]).inverse();
    let found = { cell: -1, km: this.facts.shoreKm };
    const [down, across] = [0, 1].map((axis) =>
      Math.min(Math.ceil(found.km * Math.hypot(east[axis], north[axis])), 1000));
    for (let r = Math.floor(row) - down + 0.5; r < row + down + 1; r++) {
      for (let c = Math.floor(column) - across + 0.5; c < column + across + 1; c++) {
        if (this.at(r, c) < 0) continue;
        const { x, y } = toGround.transformPoint({ x: r - row, y: c - column });
        if (Math.hypot(x, y) <= found.km) found = { cell: this.at(r, c), km: Math.hypot(x, y) };
      }
    }
    return found;
  }

  /** A cell's quantile, for a level within `levels`. */
  quantile(cell, level) {
    const { levels, knots } = this, { offset, step } = this.facts.quantity;
    const upper = Math.max(levels.findIndex((it) => it >= level), 1);
    const share = (level - levels[upper - 1]) / (levels[upper] - levels[upper - 1]);
    return offset + step * ((1 - share) * knots[upper - 1][cell] + share * knots[upper][cell]);
  }

  /**
   * A function from a cell to a measurement's p-value there, which is 0 outside the 95% range.
   * The error moves the quantiles away from the median, in quadrature.
   */
  test(value, sd) {
    const { levels, knots, middle } = this, { offset, step } = this.facts.quantity;
    const code = (value - offset) / step, medians = knots[middle];
    const variances = this.facts.scores.map((it) => (it * Math.max(sd / step, 1)) ** 2);
    return (cell) => {
      const distance = Math.abs(code - medians[cell]), side = code < medians[cell] ? -1 : 1;
      for (let out = 1, inner = 0; out <= middle; out++) {
        const half = knots[middle + side * out][cell] - medians[cell];
        const outer = Math.sqrt(half * half + variances[middle + out]);
        if (distance <= outer) {
          const from = levels[middle - out + 1], to = levels[middle - out];
          return 2 * (from + ((to - from) * (distance - inner)) / (outer - inner));
        }
        inner = outer;
      }
      return 0;
    };
  }

  /** The sampled sites nearest to a place, on great circles. */
  nearestSites(lon, lat) {
    const haversine = (degrees) => Math.sin((degrees * RADIANS) / 2) ** 2;
    const found = this.facts.sites.map(([siteLon, siteLat, value, credit]) => {
      const parallels = Math.cos(lat * RADIANS) * Math.cos(siteLat * RADIANS);
      const sum = haversine(siteLat - lat) + parallels * haversine(siteLon - lon);
      const km = 2 * this.facts.earthKm * Math.asin(Math.sqrt(Math.min(sum, 1)));
      return { km, value, credit: this.facts.siteCredits[credit] };
    });
    return found.sort((one, other) => one.km - other.km).slice(0, this.facts.nearest);
  }
}
