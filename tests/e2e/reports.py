"""Reads a report's page as a reader would: values come from positions, by the axes' own ticks."""

import base64
import re
import struct
import xml.etree.ElementTree as ElementTree
import zlib
from pathlib import Path

import numpy as np
from support import run

RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")
ELEMENTS = (
    "html|head|meta|title|style|body|header|footer|h[123]|p|pre|b|bdi|span|d[ltd]|div|table|caption|"
    "thead|tbody|t[rhd]|figure|figcaption|svg|g|path|text|polyline|marker|circle|rect|image|"
    "linearGradient|stop"
)
COORDINATES = ("x", "y", "cx", "cy", "width", "height", "d", "points", "viewBox", "transform")


def text(element):
    return "".join(element.itertext())


def number(label):
    """Of 1,234, −0.5, 10⁻³ or 2×10⁵."""
    power = re.fullmatch(r"(?:(\d)×)?10([⁻⁰¹²³⁴-⁹]+)", label)
    if power:
        return float(f"{power[1] or 1}e{power[2].translate(RAISED)}")
    return float(label.translate(RAISED).replace(",", ""))


def classed(parent, name):
    return [at for at in parent.iter() if set(name.split()) <= set(at.get("class", "").split())]


class Page:
    """Also checks that the page is well-formed, stands alone and has sound coordinates."""

    def __init__(self, path):
        self.source = Path(path).read_text(encoding="utf-8")
        self.root = ElementTree.fromstring(self.source)
        for element in self.root.iter():
            element.tag = element.tag.split("}")[-1]
            assert re.fullmatch(ELEMENTS, element.tag)
            assert element.get("href", "data:image/png").startswith("data:image/png")
            assert not any(name.startswith(("on", "src")) for name in element.attrib)
            for name in COORDINATES:
                assert not re.search("nan|inf|e\\+", element.get(name, "")), element.attrib
        assert not re.search(r"url\((?!#)|@import", text(self.root.find("head/style")))
        ids = [element.get("id") for element in self.root.iter() if element.get("id")]
        assert len(ids) == len(set(ids))
        self.figures = [figure.get("id") for figure in self.root.iter("figure")]

    def __getitem__(self, name):
        found = self.root.find(f".//*[@id='{name}']")
        assert found is not None, name
        return found

    def panels(self, name):
        return [Panel(element) for element in classed(self[name], "panel")]

    def table(self, name):
        """The cells of each row by their headings."""
        headings = [text(cell) for cell in self[name].iter("th")]
        return [dict(zip(headings, map(text, row))) for row in self[name].find("tbody")]


def report(line, **options):
    run(f"report {line} -o page.html", **options)
    return Page("page.html")


class Panel:
    def __init__(self, element):
        self.element = element
        heading = element.find("h3")
        self.heading = None if heading is None else heading.get("title")

    def ticks(self, axis):
        """Their positions and values."""
        group = classed(self.element, axis)[0]
        *labels, name = group.findall("text")
        power = re.search(r"\(×(10\S+)\)$", text(name))
        offset = re.search(r" ([−+]) ([\d.e+-]+)( \(|$)", text(name))
        values = np.array([number(text(label)) for label in labels])
        values *= number(power[1]) if power else 1
        values += float(offset[2]) * (1 if offset[1] == "−" else -1) if offset else 0
        return np.array([float(label.get(axis)) for label in labels]), values

    def values(self, axis, positions):
        places, values = self.ticks(axis)
        assert len(places) >= 2 and (np.diff(values) > 0).all()
        shares = (np.asarray(positions, float) - places[0]) / (places[-1] - places[0])
        steps = np.diff(values) / np.diff(places)
        if np.allclose(steps / steps[0], 1, atol=0.02):
            return values[0] + shares * (values[-1] - values[0])
        return values[0] * (values[-1] / values[0]) ** shares

    def decode(self, points):
        points = np.array(points, float).reshape(-1, 2)
        return self.values("x", points[:, 0]), self.values("y", points[:, 1])

    def line(self, name):
        (element,) = classed(self.element, name)
        return self.decode(re.findall(r"[\d.]+", element.get("points")))

    def marks(self, name):
        paths = [element.get("d") for element in classed(self.element, name)]
        return self.decode([re.match(r"M([\d.]+) ([\d.]+)", path).groups() for path in paths])

    def histogram(self, style):
        """The edges and the heights."""
        x, y = self.line(f"steps s{style}")
        return x[::2], y[1:-1:2]

    def names(self):
        found = classed(self.element, "name")
        return [at.text if at.find("title") is None else at.find("title").text for at in found]

    def bars(self):
        ends = [float(at.get("x")) + float(at.get("width")) for at in classed(self.element, "bar")]
        return dict(zip(self.names(), self.values("x", ends)))

    def matrix(self):
        cells, svg = [], self.element.find("svg")
        for element in svg:
            if element.tag == "rect":
                cells.append(0.0)
            elif "cell" in element.get("class", ""):
                cells[-1] = number(element.text)
        return np.reshape(cells, (len({cell.get("y") for cell in svg.iter("rect")}), -1))

    def picture(self):
        """Each pixel's place in the palette, of which 0 is blank."""
        data = base64.b64decode(self.element.find(".//image").get("href").split(",")[1])
        chunks, at = {}, 8
        while at < len(data):
            (size,) = struct.unpack_from(">I", data, at)
            body = data[at + 4 : at + 8 + size]
            assert struct.unpack_from(">I", data, at + 8 + size) == (zlib.crc32(body),)
            chunks[body[:4]], at = body[4:], at + 12 + size
        width, height = struct.unpack_from(">II", chunks[b"IHDR"])
        lines = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8)
        return lines.reshape(height, width + 1)[:, 1:].astype(int)

    def shades(self, width, height):
        """Each node's place along the colour bar, from 0 to 1; NaN if it is blank."""
        stops = [bytes.fromhex(stop.get("stop-color")[1:]) for stop in self.element.iter("stop")]
        places = np.linspace(0, 1, 1001)
        channels = np.array([list(stop) for stop in stops]).T
        ramp = np.array([np.interp(places, np.linspace(0, 1, len(stops)), c) for c in channels]).T
        shades = np.full((height, width), np.nan)
        for path in classed(self.element, "nodes")[0].findall("*[@color]"):
            nearest = ((ramp - list(bytes.fromhex(path.get("color")[1:]))) ** 2).sum(1).argmin()
            for x, y, hexagon in re.findall(r"M(\d+) (\d+)(l?)", path.get("d")):
                line = int(y) // (3 if hexagon else 2)
                assert int(x) % 2 == (line % 2 if hexagon else 0)
                shades[line, int(x) // 2] = places[nearest]
        return shades

    def measured(self, width, height):
        """Each node's value, by the ticks of the colour bar."""
        (bar,) = classed(self.element, "ramp")
        places = float(bar.get("x")) + float(bar.get("width")) * self.shades(width, height)
        return self.values("x", places)
