from kgrec.models.testing import ModelContract


class TestSasRec(ModelContract):
    model = "sasrec"
