"""Each case is a sentence with its edits written as [old>new]."""

import re

import pytest

from altrans.text.meaning import count_meaning_violations
from altrans.text.negation import count_negation_changes

EDIT = re.compile(r"\[([^>\]]*)>([^\]]*)\]")

CHANGED_NEGATIONS = """
    The soup [no >]is hot.
    She is [not >]here.
    She is [>not ]here.
    We [never>ever] lie.
    He [can't>can] swim.
    He [can’t>can] swim.
    He [cant>can] swim.
    He [cannot>can] swim.
    They [dont >]smoke.
    They [don´t>do] smoke.
    They [don`t >]smoke.
    They [don t >]smoke.
    They do[ n't>] smoke.
    They [do'nt>do] smoke.
    He [dosen't>does] work.
    He [doesent>does] work.
    He [did't>did] go.
    It [aint>is] fair.
    I [wont>want] go.
    I [non >]understand.
    I [nevr >]lie.
    I saw [nothig>noting].
    I saw [nobody>somebody].
    I saw [noone>someone].
    I saw [no >]one.
    [None>One] of them came.
    We left [without>with] him.
    We left [whitout>with] him.
    Stay [unless>if] it rains.
    He [hardly >]works.
    He [seldom>often] works.
    I am [now>not] ready.
    THE SOUP [NO >]IS HOT.
    She is [not able>notable].
    He is [nowhere>now here].
    I [don't >]like tea, but I [>don't ]like coffee.
    She is [not >]rich and he is [>not ]poor.
    I do [not >]know [nothing>anything].
    I don't know [anything>nothing].
    I don't think he is [not >]ill.
    I don't think Sam is [not >]ill.
    I don't think Sam has [nothing>anything].
    I can't live [without>with] music.
    Students with no money can [not >]go.
    People who have nothing do [not >]complain.
    No, I do [not >]agree.
    We have no money and [no >]time.
    It is not [unusual>usual].
    It is [not >]unusual.
    He is [unpolite>polite].
    He is [polite>impolite].
    He is [an unhonest>an honest] man.
    It is [inlegal>legal].
    It is [ilegal>legal].
    It is [irelevant>relevant].
    It is [unecessary>necessary].
    It is [imposible>possible].
    It is [umpossible>possible].
    She is [unhapy>happy].
    I am [disatisfied>satisfied].
    I [desagree>agree].
    I [disagree>agreed].
    He is [uninformed>informed].
    I [missunderstood>understood] it.
    It is [nontoxic>toxic].
    It is [non->]toxic.
    It is [un >]safe.
    It is [abnormal>normal].
    It is [aseptic>septic].
    It is [anaerobic>aerobic].
    He is [asymptomatic>a symptomatic].
    It is [a typical>atypical].
    It is [inuseful>in useful].
    He is [careless>careful].
    He drove [carelessly>carefully].
    It is [useles>useful].
    It is [painless>pain].
    It is [glutenfree>gluten].
    It was an [unfair >]trial.
    The bed is [uncomfortable>good].
"""

PRESERVED_NEGATIONS = """
    The soup [no is>is not] hot.
    I [no>don't] like it.
    I [>do ]not like it.
    She [don't>doesn't] like it.
    She [dont>doesn't] like it.
    He [can not>cannot] swim.
    He [cant>can't] swim.
    He [doesnot>does not] swim.
    They don[´>']t smoke.
    He [dosen't>doesn't] work.
    I do [nto>not] know.
    I saw [nothig>nothing].
    I saw [noone>no one].
    I saw [no body>nobody].
    We left [with out>without] him.
    We left [whitout>without] him.
    Why [you no>don't you] come?
    I [have not>have no] money.
    I [haven't any>have no] money.
    [Anybody doesn't know>Nobody knows] it.
    I don't know [nothing>anything].
    I [don't >]know nothing.
    I didn't see [nobody>anybody] [nowhere>anywhere].
    We never have [no>any] time.
    Nobody [doesn't like>likes] him.
    No one [doesn't like>likes] him.
    She never [don't lie>lies].
    He [can't>can] hardly walk.
    We left without [no>any] money.
    I don't like it, [neither>either].
    He neither smokes [or>nor] drinks.
    He doesn't smoke [nor>or] drink.
    No[>,] I don't.
    They work [hardly>hard].
    He is [unhonest>dishonest].
    He is [unhonest>not honest].
    It is [not possible>impossible].
    It is [ilogical>illogical].
    It is [inecessary>unnecessary].
    It is [inuseful>useless].
    It is [un safe>unsafe].
    It is [nonsmoking>non-smoking].
    I [desagree>disagree].
    He was [unemployment>unemployed].
    [Unfortunatly>Unfortunately], it rained.
    It is [inportant>important].
    I need [nformation>information].
    We went [into>to] town.
    We went [in side>inside].
    [Infact>In fact], it rained.
    It is [agood>a good] idea.
    We walked [around>round] it.
    I want [another>other] things.
"""

RARE_WORDS = """
    mortgagee>mortgage mortgagor>mortgage lessor>lesser lessee>lesson promisee>promise callee>called
    offeree>offered unresectable>undetectable unhashable>unstable unsettable>unstable iterable>tolerable
    nullable>null_able preemptible>preemptive memoize>memorize unstaged>unstated misfolded>misguided
    overfit>overfill hypodense>hyphens hypotensive>hypertensive areflexic>reflexes monopsony>monopoly
    sodic>soil tortious>tortuous ileum>item dysphasia>dysphagia adduct>abduct hir>her xyr>their ze>he
    hirself>himself xem>Xem atelic>italic backport>backcourt indemnitee>indemnity bradycardic>bradycardia
"""

MISSPELLINGS = """
    recieve>receive definately>definitely wich>which thier>their begining>beginning happyness>happiness
    responsable>responsible independant>independent existance>existence adress>address realy>really
    finaly>finally studing>studying wether>whether hight>high basicly>basically scientifical>scientific
    unexperienced>inexperienced instable>unstable commitee>committee employe>employee fantastik>fantastic
    apendicitis>appendicitis photografy>photography alot>a_lot upto>up_to advises>advice goed>went
    mortgagee>mortgagees greatful>grateful anithing>anything theirselves>themselves comerical>commercial
"""


def apply_markup(annotated):
    return EDIT.sub(r"\1", annotated).strip(), EDIT.sub(r"\2", annotated).strip()


@pytest.mark.parametrize("annotated", CHANGED_NEGATIONS.strip().splitlines())
def test_changed_negation_is_counted(annotated):
    assert count_negation_changes(*apply_markup(annotated)) > 0


@pytest.mark.parametrize("annotated", PRESERVED_NEGATIONS.strip().splitlines())
def test_preserved_negation_is_not_a_violation(annotated):
    assert count_meaning_violations(*apply_markup(annotated)) == 0


@pytest.mark.parametrize("pair", RARE_WORDS.split())
def test_replacing_a_rare_word_is_a_violation(pair):
    assert count_meaning_violations(*apply_markup(f"We saw [{pair.replace('_', ' ')}] here.")) > 0


@pytest.mark.parametrize("pair", MISSPELLINGS.split())
def test_correcting_a_misspelling_is_not_a_violation(pair):
    assert count_meaning_violations(*apply_markup(f"We saw [{pair.replace('_', ' ')}] here.")) == 0


def test_allows_synonyms_exempts_only_dissimilar_words():
    assert count_meaning_violations("A zebu grazes.", "A horse grazes.") == 1
    assert count_meaning_violations("A zebu grazes.", "A horse grazes.", allows_synonyms=True) == 0
    assert count_meaning_violations("A mortgagee.", "A mortgage.", allows_synonyms=True) == 1


@pytest.mark.parametrize(
    ("annotated", "expected"),
    [
        ("We went [>to ]to school.", 1),
        ("[Teh>The] the end came.", 1),
        ("It is [very >]is good.", 1),
        ("I [dont>don't] don't know.", 1),
        ("We [have>had] had lunch.", 0),
        ("We went [to >]to school.", 0),
        ("It is very very [god>good].", 0),
    ],
)
def test_newly_doubled_words_are_counted(annotated, expected):
    assert count_meaning_violations(*apply_markup(annotated)) == expected
