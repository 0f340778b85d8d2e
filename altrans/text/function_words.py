"""English function words, including small numbers."""

_WORD_LIST = """
    a an the this that these those some any no each every either neither both all another other others such
    much many more most few fewer less least several lot lots own same
    i me my mine you your yours he him his she her hers it its we us our ours they them their theirs
    myself yourself himself herself itself ourselves themselves someone somebody something anyone anything
    everyone everything nobody nothing none who whom whose which what when where why how there here
    am is are was were be been being do does did done doing have has had having get gets got getting
    can cannot could may might must shall should will would not never
    and or but nor so yet if then than as because while whilst although though since until unless whether
    about above across after against along alongside among amongst around at atop away before behind below
    beneath beside besides between beyond by down during for from in inside into like near nearby next of off
    on onto out outside over past through throughout to together toward towards under underneath up upon with
    within without also just only quite really still too very
    one ones two three four five six seven eight nine ten eleven twelve
"""
_FUNCTION_WORDS = frozenset(_WORD_LIST.split())


def is_function_word(word: str) -> bool:
    """Clitics and contractions are function words too."""
    return "'" in word or word.lower() in _FUNCTION_WORDS
