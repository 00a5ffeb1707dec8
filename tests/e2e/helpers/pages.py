"""What the tests of the report's page share: jobs whose times are known, and ways to look."""

import array
import base64
import json
import math
import re

MAP = "#work .area"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
HOSTILE = [
    "</script><script>document.title='owned'</script>",
    "<!--<script>",
    "<img src=https://example.invalid/x onerror=alert(1)>",
    "\"'`${1}\\ {data} &amp;",
    "__proto__",
    "constructor",
    "base64",
]


def write_traces(folder, ranks, steps, work_ms, kernels=("gemm", "softmax"), **header):
    """Each rank computes for work_ms(rank, step), and waits in an all-reduce for the slowest."""
    folder.mkdir()
    slowest = {step: max(work_ms(rank, step) for rank in range(ranks)) for step in steps}
    for rank in range(ranks):
        events, now = [], 1e6
        for step in steps:
            work, length = 1000 * work_ms(rank, step), 1000 * (slowest[step] + 2)
            each = work / len(kernels)
            on_gpu = [(name, index * each, each, 7) for index, name in enumerate(kernels)]
            host = {"ph": "X", "pid": 100 + rank, "tid": 100 + rank}
            name = f"ProfilerStep#{step}"
            events.append(
                {**host, "cat": "user_annotation", "name": name, "ts": now, "dur": length}
            )
            for name, begin, took, stream in [*on_gpu, (NCCL, work, length - work, 20)]:
                kernel = {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": stream}
                args = {"device": 0, "stream": stream}
                events.append({**kernel, "ts": now + begin, "dur": took, "args": args})
            now += length
        trace = {"distributedInfo": {"rank": rank, "world_size": ranks}, **header}
        (folder / f"{rank}.json").write_text(json.dumps({**trace, "traceEvents": events}))
    return folder


def slow_rank(rank, _step):
    return 150 if rank == 2 else 100


def page_of(trainprof, *arguments, verb="report"):
    file = trainprof.folder / "page.html"
    result = trainprof(verb, *arguments, "--html", file)
    assert result.returncode == 0, result.stderr
    return file


def data_of(file):
    """What the page holds of its job."""
    data = json.loads(re.search(r'id="data">(.*?)</script>', file.read_text(), re.DOTALL)[1])
    return data["jobs"][0]


def columns_of(job):
    """The packed columns of data_of(), as a list of values for each path."""
    columns = {}
    for each in job["ranks"]["columns"]:
        code = {"f32": "f", "u8": "B", "u16": "H", "u32": "I"}[each["values"]["type"]]
        values = array.array(code, base64.b64decode(each["values"]["base64"]))
        if "texts" in each:
            columns[each["path"]] = [each["texts"][index] or None for index in values]
        else:
            columns[each["path"]] = [None if math.isnan(value) else value for value in values]
    return columns


def column(browser, table, index=1):
    return browser.each(f'table[aria-label="{table}"] td:nth-child({index})')


def count_pixels(browser, selector, colour):
    """How many of the canvas's pixels have the colour of that name in page.css."""
    return browser.evaluate(f"""(() => {{
        const canvas = document.querySelector({json.dumps(selector + " canvas")});
        const hex = getComputedStyle(canvas).getPropertyValue('--{colour}').trim().slice(1);
        const wanted = parseInt('ff' + hex.match(/../g).reverse().join(''), 16);
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
        pen.drawImage(canvas, 0, 0);
        const {{data}} = pen.getImageData(0, 0, canvas.width, canvas.height);
        return new Uint32Array(data.buffer).filter(pixel => pixel === wanted).length;
    }})()""")


def drawn_texts(browser, selector):
    """The texts on the chart, as it draws them when the theme changes."""
    return browser.evaluate(f"""(() => {{
        const pen = document.querySelector({json.dumps(selector + " canvas")}).getContext('2d');
        const texts = [];
        pen.fillText = text => texts.push(text);
        document.querySelector('.theme').click();
        delete pen.fillText;
        document.querySelector('.theme').click();
        return texts;
    }})()""")


def fits_its_window(browser):
    return browser.evaluate("document.documentElement.scrollWidth <= innerWidth")


def read_every_chart(browser):
    """What each chart says to the keyboard."""
    tips = []
    for index in range(len(browser.each(".area"))):
        browser.evaluate(f"document.querySelectorAll('.area')[{index}].focus()")
        browser.settle()
        browser.press("ArrowRight", "ArrowDown", "+", "ArrowRight")
        tips.append(browser.text("#tip:not([hidden])"))
    return tips


def listed_facts(trainprof):
    listed = data_of(trainprof.out / "report.html")["about"]["facts"]
    return {fact["name"]: fact["value"] for fact in listed}
