// A chart on a canvas that follows its box's width and the theme, with mouse and keyboard input.

import {AXIS_WIDTH, setFont, themeListeners} from './canvas.js';
import {h, hideTip, showTip} from './dom.js';
import {clamp} from './math.js';

// Options:
//   label, height, margins {left, right, top, bottom}
//   x, y        the whole ranges; y grows downwards
//   minSpan     {x, y}: an axis that has one can be zoomed
//   draw        (pen, frame); frame.clipped(draw) keeps within the data's area
//   probe       (frame, x, y) to {box: [left, top, right, bottom], title, rows, note}, or nothing
//   stride      (frame) to [x, y]: how far an arrow key moves; or `move` (frame, cursor, dx, dy)
//   rangeAt     (frame, x, y) to the range of x that a click or Enter zooms to, or nothing
//   rowsIn      (range of x) to a count of rows, each `rowHeight` high; in place of `height` and `y`
export class Plot {
  constructor(options) {
    this.options = {y: [0, 1], minSpan: {}, ...options};
    this.margins = {left: AXIS_WIDTH, right: 2, top: 10, bottom: 22, ...options.margins};
    this.view = {x: this.options.x, y: this.options.y};
    this.frame = null;
    this.canvas = h('canvas');
    this.marker = h('div.marker', {hidden: ''});
    this.area = h(
      'div.area',
      {
        tabindex: 0,
        role: 'application',
        'aria-label': `${options.label}. Arrow keys read values.`,
      },
      this.canvas,
      this.marker,
    );
    this.fitHeight();
    const button = (label, text, onclick) => h('button', {onclick, 'aria-label': label, title: label}, text);
    this.resetButton = button('Show all (0)', 'Reset', () => this.reset());
    this.buttons =
      this.zoomAxes().length === 0
        ? null
        : h(
            'div.zoom',
            button('Zoom out (−)', '−', () => this.zoom(2)),
            button('Zoom in (+), or drag across the chart', '+', () => this.zoom(0.5)),
            this.resetButton,
          );
    this.element = h('div.plot', this.area);
    this.input = new PlotInput(this);

    const redraw = () => (this.area.isConnected ? this.draw() : themeListeners.delete(redraw));
    new ResizeObserver(() => this.draw()).observe(this.area);
    themeListeners.add(redraw);
  }

  fitHeight() {
    const {options, margins} = this;
    if (options.rowsIn) {
      const rows = options.rowsIn(this.view.x);
      this.view.y = options.y = [0, rows];
      options.height = rows * options.rowHeight;
    }
    this.area.style.height = `${options.height + margins.top + margins.bottom}px`;
  }

  zoomAxes() {
    const {minSpan} = this.options;
    return ['x', 'y'].filter(axis => this.options[axis][1] - this.options[axis][0] > minSpan[axis]);
  }

  // Keeps the range within the whole, and no narrower than the least.
  setRange(axis, low, high) {
    if (!this.zoomAxes().includes(axis)) return;
    const [first, last] = this.options[axis];
    const span = clamp(high - low, this.options.minSpan[axis], last - first);
    const start = clamp((low + high - span) / 2, first, last - span);
    this.view[axis] = span === last - first ? [first, last] : [start, start + span];
  }

  zoom(factor, about = this.input.cursor) {
    for (const axis of this.zoomAxes()) {
      const [low, high] = this.view[axis];
      const fixed = clamp(about?.[axis] ?? (low + high) / 2, low, high);
      this.setRange(axis, fixed - (fixed - low) * factor, fixed + (high - fixed) * factor);
    }
    this.draw();
  }

  zoomTo({x, y}) {
    const range = this.options.rangeAt?.(this.frame, x, y);
    if (!range) return;
    this.setRange('x', ...range);
    this.draw();
  }

  pan(axis, distance) {
    this.setRange(axis, ...this.view[axis].map(edge => edge + distance));
  }

  reset() {
    this.view = {x: this.options.x, y: this.options.y};
    this.draw();
  }

  makeFrame(pen, outerWidth) {
    const {left, top} = this.margins;
    const {height} = this.options;
    const width = outerWidth - left - this.margins.right;
    const {x, y} = this.view;
    return {
      x,
      y,
      left,
      top,
      width,
      height,
      outerWidth,
      right: left + width,
      bottom: top + height,
      px: value => left + ((value - x[0]) / (x[1] - x[0])) * width,
      py: value => top + ((value - y[0]) / (y[1] - y[0])) * height,
      valueAt: (atX, atY) => ({
        x: x[0] + clamp((atX - left) / width, 0, 0.999999) * (x[1] - x[0]),
        y: y[0] + clamp((atY - top) / height, 0, 0.999999) * (y[1] - y[0]),
      }),
      clipped(draw, overhang = 0) {
        pen.save();
        pen.beginPath();
        pen.rect(left - overhang, top - overhang, width + 2 * overhang, height + 2 * overhang);
        pen.clip();
        draw();
        pen.restore();
      },
    };
  }

  draw() {
    this.fitHeight();
    const {clientWidth, clientHeight} = this.area;
    if (clientWidth <= this.margins.left + this.margins.right) return;
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    const pen = this.canvas.getContext('2d');
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = 'middle';
    setFont(pen);
    this.frame = this.makeFrame(pen, clientWidth);
    this.options.draw(pen, this.frame);
    this.marker.hidden = true;
    const isWhole = axis => this.view[axis].every((edge, end) => edge === this.options[axis][end]);
    this.resetButton.disabled = isWhole('x') && isWhole('y');
  }

  mark([left, top, right, bottom]) {
    const {frame} = this;
    const [x, y] = [Math.max(left, frame.left), Math.max(top, frame.top)];
    const size = (from, to) => Math.max(to - from, 2);
    this.marker.style.cssText =
      `left: ${x}px; top: ${y}px;` +
      `width: ${size(x, Math.min(right, frame.right))}px;` +
      `height: ${size(y, Math.min(bottom, frame.bottom))}px`;
    this.marker.hidden = false;
  }

  // With a row of controls and legends above it.
  withBar(...controls) {
    return h('div.chart', h('div.bar', controls, this.buttons), this.element);
  }
}

const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const MIN_DRAG_PIXELS = 6;

// Hovering or the arrow keys read values. Dragging, Ctrl with the wheel, or + and - zoom. Dragging
// with Shift, or scrolling sideways, pans. A double click, 0 or Escape shows all again.
class PlotInput {
  constructor(plot) {
    this.plot = plot;
    this.cursor = null; // of the keyboard, in the data's units
    this.drag = null;
    this.hasPanned = false; // in this drag, which is then no click
    const on = (name, act) =>
      plot.area.addEventListener(name, event => plot.frame && act.call(this, event), {passive: false});
    on('pointerdown', this.press);
    on('pointermove', this.hover);
    on('pointerup', this.release);
    on('pointercancel', this.leave);
    on('pointerleave', event => event.pointerType !== 'touch' && this.leave());
    on('blur', this.leave);
    on('dblclick', () => plot.reset());
    on('wheel', this.wheel);
    on('keydown', this.key);
  }

  pixelOf(event) {
    const box = this.plot.area.getBoundingClientRect();
    return {x: event.clientX - box.left, y: event.clientY - box.top};
  }

  leave() {
    this.drag = null;
    this.plot.marker.hidden = true;
    hideTip();
  }

  // The tip goes by the pointer, or else by what was found.
  read({x, y}, event = null) {
    const {frame, options, area} = this.plot;
    const found = options.probe(frame, x, y);
    if (!found) return this.leave();
    this.plot.mark(found.box);
    const origin = area.getBoundingClientRect();
    showTip(
      found,
      event?.clientX ?? origin.left + frame.px(x),
      event?.clientY ?? origin.top + Math.min(found.box[3], frame.bottom),
    );
  }

  press(event) {
    this.hover(event);
    if (event.button !== 0 || this.plot.zoomAxes().length === 0) return;
    this.drag = this.pixelOf(event);
    this.hasPanned = false;
    this.plot.area.setPointerCapture(event.pointerId);
  }

  // The axes along which the drag has gone far enough.
  dragAxes(to) {
    return this.plot
      .zoomAxes()
      .filter(axis => Math.abs(to[axis] - this.drag[axis]) >= MIN_DRAG_PIXELS * (axis === 'y' ? 2 : 1));
  }

  hover(event) {
    const {plot, drag} = this;
    const at = this.pixelOf(event);
    if (!drag) return this.read(plot.frame.valueAt(at.x, at.y), event);
    if (event.shiftKey) {
      const [from, to] = [drag, at].map(pixel => plot.frame.valueAt(pixel.x, pixel.y));
      for (const axis of plot.zoomAxes()) plot.pan(axis, from[axis] - to[axis]);
      this.drag = at;
      this.hasPanned = true;
      hideTip();
      return plot.draw();
    }
    const axes = this.dragAxes(at);
    if (axes.length === 0) return;
    const [xs, ys] = ['x', 'y'].map(axis => (axes.includes(axis) ? [drag[axis], at[axis]] : [0, 1e5]));
    plot.mark([Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
    hideTip();
  }

  release(event) {
    if (!this.drag) return;
    const at = this.pixelOf(event);
    const axes = this.dragAxes(at);
    const ends = [this.drag, at].map(pixel => this.plot.frame.valueAt(pixel.x, pixel.y));
    this.drag = null;
    for (const axis of axes) this.plot.setRange(axis, ...ends.map(end => end[axis]).sort((a, b) => a - b));
    if (axes.length) return this.plot.draw();
    if (!this.hasPanned) this.plot.zoomTo(ends[1]);
  }

  // A plain wheel is left to scroll the page.
  wheel(event) {
    const {plot} = this;
    if (plot.zoomAxes().length === 0) return;
    const at = this.pixelOf(event);
    if (event.ctrlKey || event.metaKey) {
      plot.zoom(2 ** clamp(event.deltaY / 100, -1, 1), plot.frame.valueAt(at.x, at.y));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      plot.pan('x', (event.deltaX / plot.frame.width) * (plot.view.x[1] - plot.view.x[0]));
      plot.draw();
    } else {
      return;
    }
    hideTip();
    event.preventDefault();
  }

  moveCursor(dx, dy) {
    const {frame, options} = this.plot;
    if (options.move) return options.move(frame, this.cursor, dx, dy);
    const [x, y] = options.stride(frame);
    if (!this.cursor) return {x: frame.x[0] + x / 2, y: frame.y[0] + y / 2};
    const step = (axis, distance) => {
      const [low, high] = options[axis];
      const next = this.cursor[axis] + distance;
      const edge = Math.min(Math.abs(distance), axis === 'x' ? x : y) / 2;
      return next < low ? low + edge : next >= high ? high - edge : next;
    };
    return {x: step('x', dx * x), y: step('y', dy * y)};
  }

  key(event) {
    const {plot} = this;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) {
      const [dx, dy] = ARROWS[event.key].map(sign => sign * (event.shiftKey ? 10 : 1));
      this.cursor = this.moveCursor(dx, dy);
      for (const axis of plot.zoomAxes()) {
        const [low, high] = plot.view[axis];
        const at = this.cursor[axis];
        if (at >= low && at < high) continue;
        plot.pan(axis, at - (low + high) / 2);
        plot.draw();
      }
    } else if (['+', '=', '-'].includes(event.key)) {
      plot.zoom(event.key === '-' ? 2 : 0.5);
    } else if (event.key === 'Enter' && this.cursor) {
      plot.zoomTo(this.cursor);
    } else if (['0', 'Escape'].includes(event.key)) {
      this.cursor = null;
      plot.reset();
    } else {
      return;
    }
    event.preventDefault();
    this.cursor ? this.readCursor() : this.leave();
  }

  // A chart of rows may be taller than the window. Scrolling hides the tip, so it is shown again.
  readCursor() {
    this.read(this.cursor);
    if (!this.plot.options.rowsIn) return;
    this.plot.marker.scrollIntoView({block: 'nearest'});
    requestAnimationFrame(() => this.cursor && this.read(this.cursor));
  }
}
