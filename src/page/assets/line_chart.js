// A figure of all ranks along the run: their mean as a line, within the band of their extremes.
//
// Options:
//   label, height, format, y [low, high], axis (title), marks (frame), decorate (pen, frame)
//   pieces    each {series, offset, unit, title(place), note(first, last)}, laid along x from
//             `offset`, with `unit` of x for each place of the series
function lineChart(options) {
  const {pieces, format, y: [low, high]} = options;
  const xOf = ({series: {bins}, offset, unit}, bin) =>
      offset + Math.min(bins.first + bin * bins.width, bins.last + 1) * unit;
  const binOf = ({series: {bins}, offset, unit}, x) =>
      ((x - offset) / unit - bins.first) / bins.width;
  const poolsOf = (piece, frame) => pools(
      binOf(piece, frame.x[0]) - 1, binOf(piece, frame.x[1]) + 1, piece.series.bins.count,
      frame.width, 1.5);
  const yOf = (frame, value) => frame.py(1 - (value - low) / (high - low));

  const pointOf = (piece, pool) => {
    const {min, max, mean} = piece.series;
    const top = worstIn(pool, bin => max[bin]);
    if (top < 0) return null;
    const means = Array.from(mean.subarray(...pool)).filter(isKnown);
    const bottom = worstIn(pool, bin => -min[bin]);
    const x = (xOf(piece, pool[0]) + xOf(piece, pool[1])) / 2;
    return {x, top, bottom, max: max[top], min: min[bottom], mean: sum(means) / means.length};
  };

  const drawPiece = (pen, frame, piece) => {
    const points = poolsOf(piece, frame).map(pool => pointOf(piece, pool)).filter(Boolean);
    const trace = (list, key) =>
        list.forEach(point => pen.lineTo(frame.px(point.x), yOf(frame, point[key])));
    pen.lineJoin = 'round';
    pen.beginPath();
    trace(points, 'max');
    trace([...points].reverse(), 'min');
    pen.fillStyle = colour('band');
    pen.fill();
    // One slow step among thousands is a spike too thin to fill.
    pen.beginPath();
    trace(points, 'max');
    pen.strokeStyle = colour('muted');
    pen.lineWidth = 0.75;
    pen.stroke();
    pen.lineWidth = 1.5;
    pen.beginPath();
    trace(points, 'mean');
    pen.fillStyle = pen.strokeStyle = colour('line');
    pen.stroke();
    for (const point of points.length < frame.width / 16 ? points : []) {
      pen.beginPath();
      pen.arc(frame.px(point.x), yOf(frame, point.mean), 2, 0, 7);
      pen.fill();
    }
  };

  const draw = (pen, frame) => {
    const size = format === formatBytes ? 1024 ** Math.floor(Math.log2(Math.max(high, 1)) / 10) : 1;
    for (const value of ticks(low / size, high / size, frame.height / 30).map(of => of * size)) {
      const y = Math.round(yOf(frame, value));
      drawBox(pen, 'rule', frame.left, y, frame.width, 1);
      const label = format === formatShare ? formatShare(value, 2) : format(value, 6, high);
      drawText(pen, label, frame.left - 8, y, 'right');
    }
    frame.clipped(() => pieces.forEach(piece => drawPiece(pen, frame, piece)), 1);
    options.decorate?.(pen, frame);
    drawAxisBelow(pen, frame, options.axis, options.marks(frame));
  };

  const probe = (frame, x) => {
    for (const piece of pieces) {
      const pool = poolAt(poolsOf(piece, frame), binOf(piece, x));
      const point = pool && pointOf(piece, pool);
      if (!point) continue;
      const {bins, min_rank: minRank, max_rank: maxRank, max_offset: offsets} = piece.series;
      const [first, end] = pool.map(bin => Math.min(bins.first + bin * bins.width, bins.last + 1));
      const centre = frame.px(point.x);
      return {
        box: [centre - 1, frame.top, centre + 1, frame.bottom],
        title: piece.title(bins.first + point.top * bins.width + offsets[point.top]),
        rows: [
          [`highest, on rank ${maxRank[point.top]}`, format(point.max, EXACT)],
          ['mean', format(point.mean, EXACT)],
          [`lowest, on rank ${minRank[point.bottom]}`, format(point.min, EXACT)],
        ],
        note: piece.note?.(first, end - 1),
      };
    }
    return null;
  };

  const finest = pieces[0].series.bins.width * pieces[0].unit;
  const last = pieces.at(-1);
  return new Plot({
    label: options.label,
    height: options.height,
    margins: options.margins,
    x: [xOf(pieces[0], 0), options.end ?? xOf(last, last.series.bins.count)],
    minSpan: options.isZoomable ? {x: 8 * finest} : {},
    draw,
    probe,
    stride:
        frame => [finest * Math.ceil(1.5 * (frame.x[1] - frame.x[0]) / finest / frame.width), 0],
  });
}
