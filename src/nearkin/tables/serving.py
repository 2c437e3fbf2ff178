"""`predict_one`: all that it needs, in plain Python, so that it never waits for Polars."""

from typing import Any

from nearkin.messages import warn
from nearkin.predict.predictor import Predictor, gaps
from nearkin.tables.fitted import Fitted
from nearkin.tables.records import Prediction, RecordReader, checked_record


class Server:
    def __init__(self, fitted: Fitted) -> None:
        self._predictor = predictor = fitted.predictor
        self._readers: dict[Predictor, RecordReader] = {}
        self._fitted = fitted
        self.labels = [] if predictor.labels is None else predictor.labels.to_list()
        if fitted.pandas_labels is not None:
            self.labels = fitted.pandas_labels.tolist()
        self._ids: Any = None

    @classmethod
    def of(cls, fitted: Fitted) -> "Server":
        if "server" not in fitted.memory:
            fitted.memory["server"] = cls(fitted)
        return fitted.memory["server"]

    def _cells(self, predictor: Predictor, record: Any) -> Any:
        if predictor not in self._readers:
            self._readers[predictor] = RecordReader(predictor.features)
        return self._readers[predictor].read(record)

    def answer(self, row: Any) -> Prediction:
        record, predictor = checked_record(row), self._predictor
        cells = self._cells(predictor, record)
        while suited := [
            each
            for each in predictor.fallbacks
            if gaps(predictor.features, cells, each.columns).any()
        ]:
            predictor = suited[0].predictor
            cells = self._cells(predictor, record)
        answers = predictor.answer_cells(cells, probabilities=bool(self.labels), neighbors=True)
        if answers["empty"][0]:
            warn(f"the record {predictor.why_empty}, so it gets no prediction")
            return Prediction(None, None, True, [])
        if self._ids is None:
            self._ids = self._fitted.labelled_ids.to_list()
        neighbors = list(map(self._ids.__getitem__, answers["neighbors"][0].tolist()))
        prediction = answers["prediction"].item()
        unusual = answers["unusual"].item()
        if not self.labels:
            return Prediction(
                prediction, None, unusual, neighbors, answers["low"].item(), answers["high"].item()
            )
        probabilities = dict(zip(self.labels, answers["probabilities"][0].tolist(), strict=True))
        return Prediction(self.labels[prediction], probabilities, unusual, neighbors)
