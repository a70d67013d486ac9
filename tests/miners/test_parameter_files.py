import pytest

from streamefs import InputError, miners
from streamefs.miners.parameter_files import ParameterFile

MESDIF = """algorithm = MESDIF
inputData = "wine-tra.dat" "wine-tst.dat"
outputData = "info.txt" "rules.txt" "measures.txt"
seed = 7
nLabels = 5
nEval = 800
popLength = 40
eliteLength = 4
crossProb = 0.7
mutProb = 0.05
RulesRep = DNF
Obj1 = fsup
Obj2 = null
Obj3 = UNUS
Obj4 = null
targetVariable = Cépage
targetClass = can
"""


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "params").write_bytes(content.encode() if isinstance(content, str) else content)
        return ParameterFile.read(tmp_path / "params")

    return run


def changed(file, algorithm=None):
    name = algorithm or file.algorithms[0]
    return miners.changed_settings(miners.create(name, file.settings_for(name)))


def test_an_sdefsr_file_gives_the_miner_the_seed_and_the_target(read):
    file = read(MESDIF)
    assert (file.algorithms, file.seed, file.target, file.classes) == (("mesdif",), 7, "Cépage", ("can",))
    assert changed(file) == {
        "labels": 5, "evaluations": 800, "population": 40, "elite": 4, "crossover": 0.7, "mutation": 0.05,
        "form": "dnf", "objectives": ["fuzzy_support", "wracc"],
    }  # fmt: skip


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    saved = ("# Run 3\n\n" + MESDIF.replace(" = ", "\t=  ")).replace("\n", " \r\n").encode(encoding)
    assert read(saved) == read(MESDIF)


def test_sdigas_weights_stay_with_their_objectives(read):
    file = read(
        "algorithm = SDIGA\nObj1 = null\nObj2 = ccnf\nObj3 = sign\nw1 = 0.1\nw2 = 0.5\nw3 = 0.4\nlSearch = no"
    )
    assert changed(file) == {
        "objectives": ["confidence", "significance"], "weight_1": 0.5, "weight_2": 0.4, "local_search": False,
    }  # fmt: skip


def test_nmeef_sd_and_fugepsd_have_their_own_names(read):
    nmeef = "algorithm = NMEEFSD\nReInitCob = no\nporcCob = 0.2\nminCnf = 0.8\nStrictDominance = no"
    assert read(f"{nmeef}\ntargetClass = null").classes == ()
    assert changed(read(nmeef)) == {
        "restart": False, "restart_share": 0.2, "min_confidence": 0.8, "strict_dominance": False,
    }  # fmt: skip
    lines = [
        "algorithm = FUGEPSD",
        "Number of Labels = 5",
        "Rule Weight = No_Weights",
        "Fuzzy Reasoning Method = Arithmetic_Mean",
        "Dropping Condition probability = 0.3",
        "Global Fitness Weight 4 = 0.4",
        "All Class = false",
    ]
    assert changed(read("\n".join(lines))) == {
        "labels": 5, "rule_weight": "none", "reasoning": "mean", "dropping": 0.3, "rules_weight": 0.4,
        "all_classes": False,
    }  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        'algorithm = "mesdif"\nelite = 5',
        'algorithm = "MESDIF"\n[settings]\nelite = 5',
        "[mesdif]\nelite = 5",
        "[settings.mesdif]\nelite = 5",
        "elite = 9\n[mesdif]\nelite = 5",
    ],
)
def test_toml_parameters_stand_at_the_top_or_in_a_table(read, text):
    assert changed(read(text)) == {"elite": 5}


def test_a_general_parameter_goes_to_each_algorithm_that_has_it(read):
    file = read('algorithm = ["mesdif", "nmeef_sd"]\nelite = 5\nlabels = 7\n[nmeef-sd]\nlabels = 5')
    assert changed(file, "mesdif") == {"elite": 5, "labels": 7}
    assert changed(file, "nmeef-sd") == {"labels": 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("nLabels = 3\nnEvals = 5", r'no "nEvals" \(line 2\). Did you mean "nEval"'),
        ("nLabels = 3\npopLength 5", 'Line 2 is "popLength 5"'),
        ("algorithm = mesdif\nelite = 5", "neither TOML nor an SDEFSR file"),
        ("[mesdiff]\nelite = 5", 'Did you mean "mesdif"'),
        ("seed = -1", "The seed is -1"),
        ("[mesdif]\nelit = 5", 'Did you mean "elite"'),
        ("algorithm = MESDIF\nnLabels = many", "labels is 'many'"),
        pytest.param("#" * 200_000, "at most 100,000 bytes", id="huge"),
    ],
)
def test_a_mistake_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        changed(read(content))


def test_a_file_that_isnt_there_is_named(tmp_path):
    with pytest.raises(InputError, match="no parameter file"):
        ParameterFile.read(tmp_path / "absent.toml")
