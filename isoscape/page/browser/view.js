// From degrees to a plane, on a sphere of radius 1, and from that plane to the screen.

/** Lambert's azimuthal equal-area projection. */
function azimuthal([centreLon, centreLat]) {
  const sin0 = Math.sin(centreLat * RADIANS), cos0 = Math.cos(centreLat * RADIANS);
  return {
    forward(lon, lat) {
      const turn = (lon - centreLon) * RADIANS;
      const sin = Math.sin(lat * RADIANS), cos = Math.cos(lat * RADIANS);
      const k = Math.sqrt(2 / (1 + sin0 * sin + cos0 * cos * Math.cos(turn)));
      return [k * cos * Math.sin(turn), k * (cos0 * sin - sin0 * cos * Math.cos(turn))];
    },
    inverse(x, y) {
      const cos = 1 - (x * x + y * y) / 2, k = Math.sqrt((1 + cos) / 2);
      const turn = Math.atan2(k * x, cos0 * cos - sin0 * k * y);
      return [near(centreLon + turn / RADIANS, 0), Math.asin(sin0 * cos + cos0 * k * y) / RADIANS];
    },
  };
}

/** Eckert IV, for the world. */
function eckert() {
  const across = 2 / Math.sqrt(Math.PI * (4 + Math.PI)), up = Math.PI * across;
  const area = (angle) => (angle + Math.sin(angle) * (Math.cos(angle) + 2)) / (2 + Math.PI / 2);
  return {
    forward(lon, lat) {
      const wanted = Math.sin(clamp(lat, -89.999, 89.999) * RADIANS);
      let angle = lat * RADIANS * 0.9;
      for (let tries = 0, step = 1; tries < 30 && Math.abs(step) > 1e-10; tries++) {
        const slope = (2 * Math.cos(angle) * (1 + Math.cos(angle))) / (2 + Math.PI / 2);
        angle -= step = (area(angle) - wanted) / slope;
      }
      return [across * lon * RADIANS * (1 + Math.cos(angle)), up * Math.sin(angle)];
    },
    inverse(x, y) {
      const angle = Math.asin(y / up), lon = x / (across * (1 + Math.cos(angle))) / RADIANS;
      return Math.abs(lon) <= 180 ? [lon, Math.asin(area(angle)) / RADIANS] : [NaN, NaN];
    },
  };
}

class View {
  constructor({ frame, cellKm, earthKm }) {
    Object.assign(this, { isWorld: frame.isWorld, earthKm, width: 1, height: 1 });
    this.projection = frame.isWorld ? eckert() : azimuthal(frame.centre[0]);
    const points = frame.outline.map((it) => this.projection.forward(...it));
    const ends = (axis, end, side) => end(...points.map((it) => it[axis])) + (side * cellKm) / earthKm;
    this.box = [0, 1].map((axis) => [ends(axis, Math.min, -1), ends(axis, Math.max, 1)]);
    this.closest = (40 * earthKm) / cellKm;
  }

  /** The scale, in pixels to the Earth's radius, at which the whole map shows. */
  get farthest() {
    const [[left, right], [bottom, top]] = this.box;
    return 0.95 * Math.min(this.width / (right - left), this.height / (top - bottom));
  }

  get kmPerPixel() {
    return this.earthKm / this.scale;
  }

  get kmPerPixelOnEquator() {
    return (RADIANS * this.earthKm) / (this.toScreen(1, 0)[0] - this.toScreen(0, 0)[0]);
  }

  showAll() {
    this.moveTo(this.box.map(([low, high]) => (low + high) / 2), this.farthest);
  }

  moveTo(centre, scale) {
    this.scale = clamp(scale, this.farthest, Math.max(this.closest, this.farthest));
    this.centre = centre.map((it, axis) => clamp(it, ...this.box[axis]));
    this.matrix = new DOMMatrix()
      .translate(this.width / 2, this.height / 2)
      .scale(this.scale, -this.scale)
      .multiply(this.straightening())
      .translate(-this.centre[0], -this.centre[1]);
    this.back = this.matrix.inverse();
  }

  /** How far the world's projection is undone: not at all for the whole, and fully from close by. */
  get closeness() {
    return this.isWorld ? clamp(Math.log2(this.scale / this.farthest) / 1.5, 0, 1) : 1;
  }

  /** The world's projection shears its edges, so a closer view is made true at its middle. */
  straightening() {
    if (!this.isWorld) return new DOMMatrix();
    const { forward, inverse } = this.projection, step = 0.01;
    const lat = clamp(inverse(0, this.centre[1])[1] || 0, -80, 80);
    const lon = clamp(this.centre[0] / forward(1, lat)[0], -180, 180);
    const [x, y] = forward(lon, lat), east = forward(lon + step, lat), north = forward(lon, lat + step);
    const wide = (east[0] - x) / Math.cos(lat * RADIANS);
    const local = [wide, 0, north[0] - x, north[1] - y].map((it) => it / (step * RADIANS));
    const share = this.closeness;
    const blend = local.map((it, at) => share * it + (1 - share) * [1, 0, 0, 1][at]);
    return new DOMMatrix([...blend, 0, 0]).inverse();
  }

  /** Zoom by a factor, and bring what lies under one pixel to another. */
  drag(from, to, factor = 1) {
    const held = this.toPlane(...from);
    this.moveTo(this.centre, this.scale * factor);
    const under = this.toPlane(...to);
    this.moveTo(this.centre.map((it, axis) => it + held[axis] - under[axis]), this.scale);
  }

  toPlane(x, y) {
    const { a, b, c, d, e, f } = this.back;
    return [a * x + c * y + e, b * x + d * y + f];
  }

  fromPlane(x, y) {
    const { a, b, c, d, e, f } = this.matrix;
    return [a * x + c * y + e, b * x + d * y + f];
  }

  toDegrees(x, y) {
    return this.projection.inverse(...this.toPlane(x, y));
  }

  toScreen(lon, lat) {
    return this.fromPlane(...this.projection.forward(lon, lat));
  }

  holds([x, y], margin = 0) {
    return x >= margin && x <= this.width - margin && y >= margin && y <= this.height - margin;
  }
}

/** Pan and zoom by mouse, fingers and keys. `tapped` gets a pixel, and `moved` nothing. */
function steer(canvas, view, tapped, moved) {
  const fingers = new Map(), middle = () => [view.width / 2, view.height / 2];
  const pixel = (event) => [event.offsetX, event.offsetY];
  const grip = () => {
    const [one, other = one] = fingers.values();
    const spread = Math.hypot(one[0] - other[0], one[1] - other[1]) || 1;
    return { at: one.map((it, axis) => (it + other[axis]) / 2), spread };
  };
  const drag = (...how) => {
    view.drag(...how);
    moved();
  };
  let start = null;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, pixel(event));
    start = fingers.size === 1 ? pixel(event) : null;
  };
  canvas.onpointermove = (event) => {
    if (!fingers.has(event.pointerId)) return;
    if (start && Math.hypot(event.offsetX - start[0], event.offsetY - start[1]) < 6) return;
    const before = grip();
    fingers.set(event.pointerId, pixel(event));
    start = null;
    drag(before.at, grip().at, grip().spread / before.spread);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (fingers.delete(event.pointerId) && start && event.type === "pointerup") tapped(start);
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
    drag(pixel(event), pixel(event), 2 ** clamp(-pixels / 250, -1, 1));
  };
  canvas.onkeydown = (event) => {
    const steps = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key], step = steps[event.key];
    if (event.ctrlKey || event.metaKey || !(factor || step || event.key === "Enter")) return;
    event.preventDefault();
    if (event.key === "Enter") tapped(middle());
    else drag(middle(), middle().map((it, axis) => it + (step?.[axis] ?? 0)), factor);
  };
  return (factor) => drag(middle(), middle(), factor);
}
