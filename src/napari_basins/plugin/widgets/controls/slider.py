"""A slider whose value is a count."""

import math
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QStyle, QStyleOptionSlider, QStylePainter

_MAX_LINEAR_COUNT = 64
_POSITION_COUNT = 10_000
_HANDLE_WIDTH = 16  # pixels


class CountSlider(QSlider):
    """Jumps to a click. A long range is logarithmic, so that small counts can be selected."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setPageStep(1)

    def paintEvent(self, event: Any) -> None:
        option = QStyleOptionSlider()
        self.initStyleOption(option)
        low, high = map(self._transform_count, (self.minimum(), self.maximum()))
        fraction = (self._transform_count(self.sliderPosition()) - low) / (high - low or 1)
        option.minimum = 0
        option.maximum = _POSITION_COUNT
        option.sliderPosition = option.sliderValue = round(fraction * _POSITION_COUNT)
        option.subControls = QStyle.SubControl.SC_SliderGroove | QStyle.SubControl.SC_SliderHandle
        QStylePainter(self).drawComplexControl(QStyle.ComplexControl.CC_Slider, option)

    def mousePressEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.setSliderDown(True)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self.isSliderDown():
            fraction = (event.position().x() - _HANDLE_WIDTH / 2) / (self.width() - _HANDLE_WIDTH)
            low, high = map(self._transform_count, (self.minimum(), self.maximum()))
            value = low + (high - low) * min(max(fraction, 0), 1)
            self.setSliderPosition(round(math.exp(value) if self._is_logarithmic else value))

    def mouseReleaseEvent(self, event: Any) -> None:
        self.setSliderDown(False)

    @property
    def _is_logarithmic(self) -> bool:
        return self.maximum() > _MAX_LINEAR_COUNT

    def _transform_count(self, count: int) -> float:
        return math.log(max(count, 1)) if self._is_logarithmic else count
