from stancompare.language.flatten import flatten
from stancompare.symbolic.graph import reads
from stancompare.symbolic.trace import trace


def names_read(read, model):
    program = read(f"data {{ int flag; }} parameters {{ real a; real b; }} model {{ {model} }}")
    return [{variable.name for variable in reads(added.value)} for added in trace(program, flatten(program)).increments]


def test_a_write_is_hidden_only_from_the_other_branch_of_its_own_if(read):
    model = """real m = 0;
    if (flag) m = a; else target += m;
    m += b;
    if (flag) target += 0; else target += m;
    target += m;"""
    first, *_, last = names_read(read, model)
    assert (first, last) == (set(), {"flag", "a", "b"})


def test_a_carried_value_reads_what_later_statements_of_its_loop_give_it(read):
    assert names_read(read, "real m = 1; for (n in 1:3) { target += lmultiply(2, m); m += exp(a); }") == [{"a"}]
